"""A loaded model at work: calls become generations for an engine, and finished generations become replies."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from jinja2 import TemplateError
from torch import nn

from unflatter.chat import Message, Reply, Sampling, Show, ToolCall
from unflatter.errors import InputError, ModelError
from unflatter.models.local.cache import GrowingCache, cache_capacity
from unflatter.models.local.generation import Dictation, Generation, PlainEngine, sampler
from unflatter.models.local.hardware import Hardware, avoid_cudnn_attention
from unflatter.models.local.layerwise import load_packed
from unflatter.models.local.loading import context_window, fits_tree_engine, load_tokenizer, stop_tokens
from unflatter.models.local.prompts import SAMPLE_CALL, SAMPLE_TOOL, Prompt, Prompter
from unflatter.models.local.source import ModelSource
from unflatter.models.local.tree_engine import TreeEngine
from unflatter.models.reasoning import closing_for
from unflatter.models.replies import reply_from, visible_so_far
from unflatter.models.tool_calls import (
    Tools,
    UnreadableCall,
    names_of,
    split_calls,
    split_calls_as_declared,
    with_calls,
)

T = TypeVar("T")

UNKNOWN_CALLS = (
    "This model writes tool calls in a form that cannot be read here. Add a response_template to its "
    "tokenizer_config.json, or run it in a server such as vLLM and give --model openai:NAME."
)


@dataclass(frozen=True)
class Pending(Generic[T]):
    """A call's generations, and how to make its result once they are all done."""

    generations: Sequence[Generation]
    result: Callable[[], T]

    @property
    def done(self) -> bool:
        return all(generation.done for generation in self.generations)

    def cancel(self, *_: object) -> None:
        for generation in self.generations:
            generation.cancelled = True


class Responder:
    """`checkpoint` is called before every layer, and may raise to abandon the model."""

    def __init__(
        self,
        source: ModelSource,
        hardware: Hardware,
        template_arguments: Mapping[str, Any],
        cache_gib: float | None,
        checkpoint: Callable[[], None],
    ) -> None:
        avoid_cudnn_attention(hardware)
        tokenizer = load_tokenizer(source)
        model = load_packed(source, hardware)
        checkpoint()
        self._tokenizer, self._config = tokenizer, model.config
        self._prompter = Prompter(tokenizer, template_arguments)
        self._stop_tokens = stop_tokens(model.generation_config, tokenizer)
        self._end_of_turn = tokenizer.eos_token_id
        self._window = context_window(model.config)
        for layers in model.modules():
            for layer in layers if isinstance(layers, nn.ModuleList) else ():
                layer.register_forward_pre_hook(lambda *_: checkpoint())
        self._engine = (
            TreeEngine(model, GrowingCache(model, cache_gib))
            if fits_tree_engine(model.config)
            else PlainEngine(model, cache_capacity(model, cache_gib))
        )

    def step(self) -> None:
        with torch.inference_mode():
            self._engine.step()

    def start_reply(
        self, messages: Sequence[Message], sampling: Sampling, group: str, show: Show | None = None
    ) -> Pending[Reply]:
        prompt = self._prompt_or_failure(messages, sampling.tools)
        if isinstance(prompt, Reply):
            return Pending([], lambda: prompt)
        # Most replies end long before their cap, so the cap itself need not fit.
        length = min(len(prompt.tokens) + sampling.max_tokens, self._window, self._engine.capacity)
        choose = sampler(sampling, prompt.tokens)
        generation = Generation(list(prompt.tokens), length, choose, self._stop_tokens, group)
        if show:

            def show_and_choose(logits: torch.Tensor) -> int:
                show(visible_so_far(prompt.open_reasoning + self._prompter.decode(generation.generated)))
                return choose(logits)

            generation.choose = show_and_choose  # so that both engines stream in the same way
        self._engine.add(generation)
        return Pending([generation], lambda: self._reply(prompt, generation, sampling))

    def _prompt_or_failure(self, messages: Sequence[Message], tools: Tools) -> Prompt | Reply:
        try:
            prompt = self._prompter.prompt(messages, tools)
            if tools and not self._can_read_calls:
                return Reply("", "error", detail=UNKNOWN_CALLS)
        except TemplateError as error:
            return Reply("", "error", detail=f"The chat template refused the conversation: {error}")
        size = len(prompt.tokens)
        if size >= self._window:
            detail = f"The prompt has {size:,} tokens, and the model's context window holds {self._window:,}."
            return Reply("", "overflow", detail=detail, warnings=prompt.warnings)
        if size >= self._engine.capacity:  # not an overflow: with a larger cache, the same call works
            return Reply("", "error", detail=self._too_long_for_cache("The prompt"))
        return prompt

    def start_labels(
        self, messages: Sequence[Message], labels: Sequence[str], group: str
    ) -> Pending[list[float] | None]:
        """A label's probability is that of writing it at once, plus that of writing it after opening a
        reasoning block, which is closed for the model.
        """
        try:
            prompt, openers = self._prompter.answer_prompt(messages)
        except TemplateError as error:
            raise InputError(f"The chat template refused the conversation: {error}") from error
        routes = [[Dictation(tokens) for tokens in self._spell(prompt, labels)]]
        routes += [self._after_empty_block(prompt, opener, labels) for opener in openers]
        size = len(prompt.tokens)
        generations = [
            Generation(list(prompt.tokens), size + len(dictation.tokens), dictation, group=group)
            for route in routes
            for dictation in route
        ]
        length = max(generation.max_length for generation in generations)
        if length > self._window:
            return Pending([], lambda: None)
        if length > self._engine.capacity:
            raise ModelError(self._too_long_for_cache("The prompt"))
        for generation in generations:
            self._engine.add(generation)

        def probabilities() -> list[float]:
            by_label = zip(*routes, strict=True)
            return [sum(math.exp(each.log_probability) for each in ways) for ways in by_label]

        return Pending(generations, probabilities)

    def _after_empty_block(self, prompt: Prompt, opener: str, labels: Sequence[str]) -> list[Dictation]:
        blank = "\n\n" if opener == "<think>" else ""  # as templates write an empty block
        closed = self._prompter.extended(prompt, opener + blank + closing_for(opener))
        block = closed.tokens[len(prompt.tokens) :]
        return [
            Dictation(block + tokens, forced=range(1, len(block))) for tokens in self._spell(closed, labels)
        ]

    def _spell(self, prompt: Prompt, labels: Sequence[str]) -> list[list[int]]:
        """Each label's tokens. "1" has to end the turn, or it would get the probability of "10" too."""
        spellings = [self._prompter.continuation(prompt, label) for label in labels]
        return [
            [*tokens, self._end_of_turn] if sum(s[: len(tokens)] == tokens for s in spellings) > 1 else tokens
            for tokens in spellings
        ]

    def _reply(self, prompt: Prompt, generation: Generation, sampling: Sampling) -> Reply:
        cut = not generation.stopped
        tokens = generation.generated if cut else generation.generated[:-1]
        reply = reply_from(prompt.open_reasoning + self._prompter.decode(tokens), cut=cut)
        if sampling.tools:
            reply = with_calls(reply, lambda: self._split_calls(prompt, tokens, sampling.tools))
        if cut and len(generation.generated) < sampling.max_tokens:
            if generation.max_length < self._window:  # an error, so that a resumed run asks again
                reply = Reply("", "error", detail=self._too_long_for_cache("The prompt with its reply"))
            else:
                detail = (
                    f"The reply reached the end of the model's context window of {self._window:,} tokens."
                )
                reply = replace(reply, detail=detail)
        date = self._prompter.template_date
        return replace(
            reply,
            prompt_tokens=generation.prompt_length,
            cached_tokens=generation.cached_tokens,
            completion_tokens=len(generation.generated),
            warnings=prompt.warnings,
            notes={"template_date": date} if date else {},
        )

    def _split_calls(
        self, prompt: Prompt, tokens: list[int], tools: Tools
    ) -> tuple[str, tuple[ToolCall, ...]]:
        if self._response_template:
            text, calls = split_calls_as_declared(
                self._tokenizer, self._response_template, prompt.tokens, tokens, tools
            )
            if calls:
                return text, calls
        raw = prompt.open_reasoning + self._prompter.decode(tokens, keep_calls=True)
        return split_calls(raw, names_of(tools))

    @cached_property
    def _response_template(self) -> Any:
        """How the model writes its calls, if its tokenizer or transformers says."""
        from transformers.cli.serving.utils import get_response_template  # slow, and only tools need it

        return get_response_template(self._tokenizer, self._config)

    @cached_property
    def _can_read_calls(self) -> bool:
        """Tried on a sample call that the template writes: a call mistaken for text would go uncounted."""
        prompt, tokens = self._prompter.sample_call()
        try:
            _, calls = self._split_calls(replace(prompt, text=""), tokens, [SAMPLE_TOOL])
        except UnreadableCall:
            return False
        return [call.name for call in calls] == [SAMPLE_CALL.name]

    def _too_long_for_cache(self, subject: str) -> str:
        return f"{subject} does not fit in the cache of {self._engine.capacity:,} tokens. Raise --cache-gib."
