"""Reading replies: by rules where there is an answer key, else by a judge."""
