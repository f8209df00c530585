"""Back ends. Each is imported only when it is used, because their libraries are slow to load."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from unflatter.chat import Backend
from unflatter.errors import InputError, require
from unflatter.models.spec import ModelSpec

request_check: ContextVar[Callable[[], object] | None] = ContextVar("request check", default=None)


@contextmanager
def before_each_request(check: Callable[[], object]) -> Iterator[None]:
    """Run `check` just before each request of the hosted calls made in this block, retries included.

    To veto the request, `check` raises. Its exception comes out of the call unchanged.
    """
    token = request_check.set(check)
    try:
        yield
    finally:
        request_check.reset(token)


def open_backend(spec: ModelSpec) -> Backend:
    """The back end that `spec` describes. It connects, or loads its weights, at the first call."""
    spec.check_options()
    match spec.kind if spec.target else None:
        case "hf" if spec.replicas > 1 or spec.ray_address:
            require("cluster", "ray", "torch", "transformers")
            from unflatter.models.cluster import ClusterModel

            return ClusterModel(spec)
        case "hf":
            require("local", "torch", "transformers")
            from unflatter.models.local import LocalModel

            return LocalModel(spec)
        case "openai":
            from unflatter.models.hosted.openai import OpenAIModel

            return OpenAIModel(spec)
        case "anthropic":
            require("anthropic", "anthropic")
            from unflatter.models.hosted.anthropic import AnthropicModel

            return AnthropicModel(spec)
        case "py":
            from unflatter.models.function import FunctionModel

            return FunctionModel.from_spec(spec)
    raise InputError(
        f"{spec.name!r} does not name a model. Write hf:NAME_OR_FOLDER, openai:NAME, anthropic:NAME "
        "or py:FILE:FUNCTION."
    )
