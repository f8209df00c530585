"""Chat models run from local weights. docs/local-models.md explains how the parts fit."""

from unflatter.models.local.model import LocalModel

__all__ = ["LocalModel"]
