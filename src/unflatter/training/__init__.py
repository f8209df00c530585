"""What needs a model's weights: reward models, probes and the surrogate reward."""
