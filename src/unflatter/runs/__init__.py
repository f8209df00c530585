"""Run folders, the call journal, the runner and verdicts. Knows no experiment by name."""
