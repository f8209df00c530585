"""Labelling a random sample of a run's verdicts, blind, so that the report can correct the judge."""
