"""A description of a model: enough to open it here or on another machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ModelSpec:
    name: str  # hf:NAME_OR_FOLDER, openai:NAME, anthropic:NAME or py:FILE:FUNCTION
    label: str = ""

    # Hosted and served models
    base_url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # header name -> environment variable
    extra_body: Mapping[str, Any] = field(default_factory=dict)  # hf: reads chat_template_kwargs from it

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
