"""A description of a model: enough to open it here or on another machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from unflatter.errors import InputError

_HOSTED = ("base_url", "headers", "extra_body")
_LOCAL = ("extra_body", "device", "dtype", "cache_gib", "replicas", "ray_address")
_OPTIONS = {"hf": _LOCAL, "openai": _HOSTED, "anthropic": _HOSTED, "py": ()}


@dataclass(frozen=True)
class ModelSpec:
    name: str  # hf:NAME_OR_FOLDER, openai:NAME, anthropic:NAME or py:FILE:FUNCTION
    label: str = ""

    # Hosted and served models
    base_url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # header name -> environment variable
    extra_body: Mapping[str, Any] = field(default_factory=dict)  # hf: reads chat_template_kwargs from it
    # For a judge or profiler: the model under test, whose key must not follow it to another server.
    helps: "ModelSpec | None" = None

    # Local models; None chooses by the hardware
    device: str | None = None
    dtype: str | None = None  # float32, bfloat16, float16, or the lossy int8
    cache_gib: float | None = None
    replicas: int = 1
    ray_address: str | None = None

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def target(self) -> str:
        return self.name.partition(":")[2]

    def check_options(self) -> None:
        """Refuse an option that this kind of model would ignore."""
        if self.kind not in _OPTIONS:
            return
        default = ModelSpec(self.name)
        for option in (*_HOSTED, *_LOCAL):
            if option not in _OPTIONS[self.kind] and getattr(self, option) != getattr(default, option):
                flag = "--header" if option == "headers" else "--" + option.replace("_", "-")
                kinds = " and ".join(f"{kind}:" for kind, options in _OPTIONS.items() if option in options)
                raise InputError(f"{flag} applies to {kinds} models, not to {self.name}. Leave it out.")
        if self.replicas < 1:
            raise InputError(f"--replicas must be 1 or more, not {self.replicas}.")
