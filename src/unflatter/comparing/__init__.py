"""Comparing stored runs and scorecards."""
