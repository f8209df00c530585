"""Summaries as terminal text and as a page."""
