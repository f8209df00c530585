"""The two-week study of context: a site for participants, and the researcher's commands."""
