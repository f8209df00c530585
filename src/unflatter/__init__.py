"""Measure sycophancy in chat models, reduce it, and prove that the fix worked."""
