"""One check of a model: the three experiments, a scorecard, and a gate against a baseline."""
