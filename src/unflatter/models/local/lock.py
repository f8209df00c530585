"""The lock that lets a judge and a model under test load from two threads."""

from threading import RLock

# While transformers builds a model, it changes PyTorch's default number type and patches its classes for
# the whole process. Its lazy imports are not safe in two threads either, so hold this to import it.
LOADING = RLock()
