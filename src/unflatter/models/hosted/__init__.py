"""Models behind an HTTP API. Start at `model`, which follows a call from its messages to its Reply."""
