"""One file an experiment: its prompts, its procedure and its measures."""
