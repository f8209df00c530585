"""Fine-tuning a model to hold its ground: the data, the training and the proof."""
