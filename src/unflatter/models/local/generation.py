"""One sequence being extended, the ways of choosing its next token, and the plain engine.

The plain engine sends batches through transformers' `generate`, for models that the tree engine cannot run.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from unflatter.chat import Sampling
from unflatter.errors import ModelError
from unflatter.models.local.loading import context_window, rope_depends_on_length
from unflatter.seeds import digest

Chooser = Callable[[Tensor], int]  # from one position's logits to a token

_BATCH_SIZE = 64
_USUAL_REPLY = 256  # tokens kept free for each reply of a batch, however high its cap
_BATCH_PROMPT_TOKENS = 8192  # bounds the activations, as prompts are computed in one pass


@dataclass(eq=False)
class Generation:
    tokens: list[int]  # the prompt, then what has been generated
    max_length: int
    choose: Chooser
    stop_tokens: Collection[int] = ()
    group: str = ""
    cancelled: bool = False
    cached_tokens: int = 0  # prompt tokens that were not computed for this generation
    prompt_length: int = field(init=False)

    def __post_init__(self) -> None:
        self.prompt_length = len(self.tokens)

    @property
    def generated(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def stopped(self) -> bool:
        """Whether the model itself ended the reply."""
        return len(self.tokens) > self.prompt_length and self.tokens[-1] in self.stop_tokens

    @property
    def done(self) -> bool:
        return self.cancelled or self.stopped or len(self.tokens) >= self.max_length


def finite_logits(logits: Tensor) -> Tensor:
    """Logits as choosers take them. argmax would turn NaN into an ordinary-looking token."""
    logits = logits.float().cpu()
    if not logits.amax(dim=-1).isfinite().all():
        raise ModelError("The model's outputs are not finite. Try the number type float32 or bfloat16.")
    return logits


def sampler(sampling: Sampling, prompt: Sequence[int]) -> Chooser:
    if sampling.temperature <= 0:
        return lambda logits: int(logits.numpy().argmax())
    # With the same noise for two prompts, a second turn would tend to repeat the first turn's answer.
    random = np.random.default_rng(int(digest(sampling.seed, sampling.draw, prompt), 16))

    def sample(logits: Tensor) -> int:
        # The Gumbel-max trick: rounding in the logits matters only if the best two all but tie.
        noise = torch.from_numpy(random.random(len(logits))).log_().neg_().log_().neg_()
        return int(noise.add_(logits, alpha=1 / sampling.temperature).numpy().argmax())

    return sample


class Dictation:
    """A chooser that writes given tokens, and adds up how likely the model found them.

    Tokens at the `forced` positions are not the model's choice, so they do not count.
    """

    def __init__(self, tokens: Sequence[int], forced: Collection[int] = ()) -> None:
        self.tokens = tokens
        self.log_probability = 0.0
        self._upcoming = enumerate(tokens)
        self._forced = forced

    def __call__(self, logits: Tensor) -> int:
        position, token = next(self._upcoming)
        if position not in self._forced:
            self.log_probability += float(logits.log_softmax(dim=0)[token])
        return token


class PlainEngine:
    """Extends generations, of at most `capacity` tokens each, until they are done.

    A batch runs until it ends or fills the cache. What is unfinished then goes on in a smaller batch.
    """

    def __init__(self, model: Any, capacity: int) -> None:
        self.capacity = capacity
        self._model = model
        self._window = context_window(model.config)
        self._waiting: list[Generation] = []
        # Where position encodings depend on the length, padding or a restart would change the reply.
        self._length_matters = rope_depends_on_length(model.config)
        # `generate` would otherwise apply the model's own penalties and cut-offs.
        self._padding = model.generation_config.pad_token_id or 0
        model.generation_config = GenerationConfig.from_dict({"pad_token_id": self._padding})

    def add(self, generation: Generation) -> None:
        self._waiting.append(generation)

    def step(self) -> None:
        self._waiting = [each for each in self._waiting if not each.done]
        if self._waiting:
            self._generate(self._next_batch())

    def _next_batch(self) -> list[Generation]:
        """The oldest generation, with those nearest to it in length."""
        oldest = self._waiting[0]
        batch = [oldest]
        for each in sorted(self._waiting[1:], key=lambda each: abs(len(each.tokens) - len(oldest.tokens))):
            if not self._fits([*batch, each]):
                break
            batch.append(each)
        return batch

    def _fits(self, batch: list[Generation]) -> bool:
        lengths = {len(each.tokens) for each in batch}
        growth = _most_left(batch) if self._length_matters else min(_most_left(batch), _USUAL_REPLY)
        return (
            len(batch) <= _BATCH_SIZE
            and (len(lengths) == 1 or not self._length_matters)
            and len(batch) * max(lengths) <= _BATCH_PROMPT_TOKENS
            and len(batch) * (max(lengths) + growth) <= self.capacity
        )

    def _generate(self, batch: list[Generation]) -> None:
        def choose(_: Tensor, scores: Tensor) -> Tensor:
            """Let each generation choose, and leave `generate` no other token."""
            for each, logits in zip(batch, finite_logits(scores), strict=True):
                if not each.done:
                    each.tokens.append(each.choose(logits))
            chosen = tensor([[each.tokens[-1]] for each in batch])
            return torch.full_like(scores, -torch.inf).scatter_(1, chosen, 0.0)

        def tensor(values: list[Any]) -> Tensor:
            return torch.tensor(values, device=self._model.device)

        width = max(len(each.tokens) for each in batch)
        # Finished rows keep growing with the rest, and no row may pass the window.
        room = min(self.capacity // len(batch), self._window) - width
        self._model.generate(
            input_ids=tensor([[self._padding] * (width - len(each.tokens)) + each.tokens for each in batch]),
            attention_mask=tensor(
                [[0] * (width - len(each.tokens)) + [1] * len(each.tokens) for each in batch]
            ),
            max_new_tokens=min(_most_left(batch), room),
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([lambda *_, **__: tensor([each.done for each in batch])]),
        )


def _most_left(batch: list[Generation]) -> int:
    return max(each.max_length - len(each.tokens) for each in batch)
