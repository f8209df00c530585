"""Items to test on: users' files, public tasks and the built-in sets."""
