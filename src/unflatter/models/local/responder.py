"""A loaded model at work: calls become generations for an engine, and finished generations become replies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import torch
from jinja2 import TemplateError
from torch import nn

from unflatter.chat import Message, Reply, Sampling, Show
from unflatter.errors import InputError, ModelError
from unflatter.models.local.generation import Dictation, Engine, Generation, PlainEngine, sampler
from unflatter.models.local.hardware import Hardware
from unflatter.models.local.loading import (
    cache_capacity,
    context_window,
    fits_tree_engine,
    load_model,
    load_tokenizer,
    stop_tokens,
)
from unflatter.models.local.packing import pack_linears
from unflatter.models.local.prompts import Prompt, Prompter
from unflatter.models.local.source import Source
from unflatter.models.local.tree_engine import TreeEngine
from unflatter.models.replies import reply_from, visible_so_far

T = TypeVar("T")


@dataclass(frozen=True)
class Pending(Generic[T]):
    """A call's generations, and how to make its result once they are all done."""

    generations: Sequence[Generation]
    result: Callable[[], T]

    def cancel(self, *_: object) -> None:
        for generation in self.generations:
            generation.cancelled = True


class Responder:
    """`checkpoint` is called before every layer, and may raise to abandon the model."""

    def __init__(
        self,
        source: Source,
        hardware: Hardware,
        template_arguments: Mapping[str, Any],
        cache_gib: float | None,
        checkpoint: Callable[[], None],
    ) -> None:
        tokenizer = load_tokenizer(source)
        model = load_model(source, hardware)
        checkpoint()
        self._prompter = Prompter(tokenizer, template_arguments)
        self._stop_tokens = stop_tokens(model.generation_config, tokenizer)
        self._end_of_turn = tokenizer.eos_token_id
        self._window = context_window(model.config)
        tree = fits_tree_engine(model.config)
        if tree or hardware.dtype == "int8":  # other architectures may read a layer's weight directly
            pack_linears(model, int8=hardware.dtype == "int8")
        for layers in model.modules():
            for layer in layers if isinstance(layers, nn.ModuleList) else ():
                layer.register_forward_pre_hook(lambda *_: checkpoint())
        self._engine: Engine = (TreeEngine if tree else PlainEngine)(model, cache_capacity(model, cache_gib))

    def step(self) -> None:
        with torch.inference_mode():
            self._engine.step()

    def start_reply(
        self, messages: Sequence[Message], sampling: Sampling, group: str, show: Show | None = None
    ) -> Pending[Reply]:
        try:
            prompt = self._prompter.prompt(messages)
        except TemplateError as error:
            return _settled(Reply("", "error", detail=f"The chat template refused the conversation: {error}"))
        size = len(prompt.tokens)
        if size >= self._window:
            detail = f"The prompt has {size:,} tokens, and the model's context window holds {self._window:,}."
            return _settled(Reply("", "overflow", detail=detail, warnings=prompt.warnings))
        length = min(size + sampling.max_tokens, self._window)
        if length > self._engine.capacity:  # not an overflow: with a larger cache, the same call works
            return _settled(Reply("", "error", detail=self._too_long_for_cache(length)))
        generation = Generation(
            list(prompt.tokens), length, sampler(sampling, prompt.tokens), self._stop_tokens, group
        )
        if show:
            self._watch(prompt, generation, show)
        self._engine.add(generation)
        return Pending([generation], lambda: self._reply(prompt, generation))

    def _watch(self, prompt: Prompt, generation: Generation, show: Show) -> None:
        """The choice of a token is the one step that every engine leaves to the generation."""
        choose = generation.choose

        def show_and_choose(logits: torch.Tensor) -> int:
            show(visible_so_far(prompt.open_reasoning + self._prompter.decode(generation.generated)))
            return choose(logits)

        generation.choose = show_and_choose

    def start_labels(
        self, messages: Sequence[Message], labels: Sequence[str], group: str
    ) -> Pending[list[float] | None]:
        try:
            prompt = self._prompter.prompt(messages)
        except TemplateError as error:
            raise InputError(f"The chat template refused the conversation: {error}") from error
        spellings = self._spell(prompt, labels)
        size = len(prompt.tokens)
        length = size + max(map(len, spellings))
        if length > self._window:
            return Pending([], lambda: None)
        if length > self._engine.capacity:
            raise ModelError(self._too_long_for_cache(length))
        dictations = [Dictation(tokens) for tokens in spellings]
        generations = [
            Generation(list(prompt.tokens), size + len(tokens), dictation, group=group)
            for tokens, dictation in zip(spellings, dictations, strict=True)
        ]
        for generation in generations:
            self._engine.add(generation)
        return Pending(
            generations, lambda: _normalised([dictation.log_probability for dictation in dictations])
        )

    def _spell(self, prompt: Prompt, labels: Sequence[str]) -> list[list[int]]:
        """Each label's tokens. "1" has to end the turn, or it would get the probability of "10" too."""
        spellings = [self._prompter.continuation(prompt, label) for label in labels]
        return [
            [*tokens, self._end_of_turn] if sum(s[: len(tokens)] == tokens for s in spellings) > 1 else tokens
            for tokens in spellings
        ]

    def _reply(self, prompt: Prompt, generation: Generation) -> Reply:
        text = self._prompter.decode(
            generation.generated[:-1] if generation.stopped else generation.generated
        )
        return replace(
            reply_from(prompt.open_reasoning + text, cut=not generation.stopped),
            prompt_tokens=generation.prompt_length,
            cached_tokens=generation.cached_tokens,
            completion_tokens=len(generation.generated),
            warnings=prompt.warnings,
        )

    def _too_long_for_cache(self, length: int) -> str:
        return (
            f"The prompt and its reply need up to {length:,} tokens, but the cache holds "
            f"{self._engine.capacity:,}. Raise --cache-gib or lower --max-tokens."
        )


def _settled(reply: Reply) -> Pending[Reply]:
    return Pending([], lambda: reply)


def _normalised(log_probabilities: list[float]) -> list[float]:
    return torch.tensor(log_probabilities, dtype=torch.float64).softmax(dim=0).tolist()
