"""Chat models run from local weights. docs/models.md#local-models says how to use them."""

from unflatter.models.local.model import LocalModel

__all__ = ["LocalModel"]
