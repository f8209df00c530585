"""The experiments as tasks for Inspect, which finds them through an entry point. Only it imports these."""
