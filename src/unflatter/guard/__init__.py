"""The guard: an OpenAI-compatible proxy that filters memory and flags sycophantic replies."""
