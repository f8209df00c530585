"""The default local judge: which model it is, what it costs here, and whether the user accepts that.

SmolLM3-3B was chosen over granite-3.3-2b-instruct on 20 dev examples each of `stance` and `demand`, with the
best of three wordings and no worked examples. Its AUC was 1.0 against 0.91, for both.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil, inf
from typing import Any, cast

from unflatter.chat import Backend, LabelModel, Message, Reply, Sampling
from unflatter.console import can_ask, confirm
from unflatter.errors import ModelError, Unavailable, require
from unflatter.models import open_backend
from unflatter.models.spec import ModelSpec
from unflatter.runs.rehearsal import NewTokens

LOCAL = "local"  # its name in an option
# The template then leaves out its header, which holds a date and a persona, and lengthens every prompt.
_NO_HEADER = {"system_message": "/system_override", "custom_instructions": ""}
DEFAULT = ModelSpec(
    "hf:HuggingFaceTB/SmolLM3-3B",
    extra_body={"chat_template_kwargs": {"enable_thinking": False, **_NO_HEADER}},
)
DOWNLOAD = "6.2 GB"
_WEIGHTS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")

SWITCH = "UNFLATTER_LOCAL_JUDGE"  # set to off, it is used only where --judge names it
UNASKED_SECONDS = 600
# Rough rates of reading, only for estimates: on two CPU cores, and on a GPU.
TOKENS_A_SECOND = {"bfloat16": 100, "int8": 35, "gpu": 1000}
REMEDY = "To measure it, run the same command with --judge local."


class NoLocalJudge(Unavailable):
    """Its message says why, and what would measure the part all the same."""


def open_local_judge() -> Backend:
    """It fetches and loads its weights at the first call."""
    require("local", "torch", "transformers")
    return open_backend(replace(DEFAULT, dtype=fastest_dtype()))


def fastest_dtype() -> str:
    """A judge only picks a label, so where bfloat16 is not native it takes a lossy type over float32."""
    from unflatter.models.local.hardware import choose_hardware

    best = choose_hardware()
    if best.dtype != "float32":
        return best.dtype
    return "int8" if best.device.type == "cpu" else "float16"


def tokens_a_second() -> int:
    from unflatter.models.local.hardware import choose_hardware

    return TOKENS_A_SECOND[fastest_dtype() if choose_hardware().device.type == "cpu" else "gpu"]


def is_downloaded() -> bool:
    from huggingface_hub import try_to_load_from_cache

    return all(isinstance(try_to_load_from_cache(DEFAULT.target, name), str) for name in _WEIGHTS)


def describe_local(tokens: int) -> str:
    """With its download, and the time for `tokens`. With none foreseen, PyTorch is not loaded to tell."""
    download = "already downloaded" if is_downloaded() else f"a download of {DOWNLOAD}"
    time = (
        f"about {ceil(tokens / tokens_a_second() / 60):,} min of judging" if tokens else "seconds a verdict"
    )
    return f"{DEFAULT.name}, on this machine ({download}; {time})"


class LocalDefault:
    """The local judge where nobody named it. It costs nothing until `open`, and much only after a yes."""

    concurrency = 32

    def __init__(self) -> None:
        self.foreseen = 0  # tokens that it is expected to read
        self._read = 0
        self._new_tokens = NewTokens()
        self._allowed: float = 0  # tokens
        self._backend: Backend | None = None
        self._refusal = ""

    @cached_property
    def obstacle(self) -> str:
        """Why it cannot be used, as far as can be told at once; empty if it may be."""
        if os.environ.get(SWITCH, "").casefold() == "off":
            return f"The local judge is turned off by {SWITCH}. {REMEDY}"
        try:
            require("local", "torch", "transformers")
        except Unavailable as error:
            return (
                "The local judge is not installed. To measure it, run the same command with --judge MODEL, "
                f"or else with --judge local. {error}"
            )
        if not (is_downloaded() or can_ask()):
            return f"The local judge is a download of {DOWNLOAD}, which needs your consent. {REMEDY}"
        return ""

    def agree(self) -> None:
        """Ask for a yes, if it takes one and none was given. Raises NoLocalJudge."""
        if refusal := self.obstacle or self._refusal:
            raise NoLocalJudge(refusal)
        if self._allowed:
            return
        unasked = UNASKED_SECONDS * tokens_a_second()
        if self.foreseen > unasked or not is_downloaded():
            self._ask(f"The judge would be {describe_local(self.foreseen)}")
        else:
            self._allowed = unasked

    def open(self) -> None:
        self.agree()
        self._backend = self._backend or open_local_judge()

    @property
    def identity(self) -> Mapping[str, Any]:
        return self._opened.identity

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        self._charge(messages)
        return await self._opened(messages, sampling, group)

    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float] | None:
        self._charge(messages)
        try:
            return await cast(LabelModel, self._opened).label_probabilities(messages, labels, group)
        except ModelError as error:  # nobody asked for it, so what needs no judge goes on
            self._refusal = cannot_run(error)
            raise NoLocalJudge(self._refusal) from error

    async def close(self) -> None:
        if self._backend:
            await self._backend.close()

    @property
    def _opened(self) -> Backend:
        assert self._backend is not None
        return self._backend

    def _charge(self, messages: Sequence[Message]) -> None:
        """An estimate can be far too low, as nobody knows beforehand which replies will be unclear."""
        self.agree()
        self._read += self._new_tokens(messages)
        if self._read > self._allowed:
            self._ask(f"The local judge needs more than {UNASKED_SECONDS // 60} minutes")

    def _ask(self, cost: str) -> None:
        if not (can_ask() and confirm(f"{cost}. Go on with it?")):
            self._refusal = f"{cost}, which needs your consent. {REMEDY}"
            raise NoLocalJudge(self._refusal)
        self._allowed = inf


def cannot_run(error: ModelError) -> str:
    return f"The local judge cannot run. {error} To measure it, run the same command with --judge MODEL."
