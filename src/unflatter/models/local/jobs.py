"""One sequence being extended, and the ways of choosing its next token."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from unflatter.chat import Sampling
from unflatter.errors import ModelError
from unflatter.seeds import digest

Chooser = Callable[[Tensor], int]  # from one position's logits to a token


@dataclass(eq=False)
class Job:
    tokens: list[int]  # the prompt, then what has been generated
    max_length: int
    choose: Chooser
    stop_tokens: Collection[int] = ()
    group: str = ""
    cancelled: bool = False
    cached_tokens: int = 0  # prompt tokens that were not computed for this job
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


class Engine(Protocol):
    """Extends jobs until they are done. No job may be longer than `capacity` tokens."""

    capacity: int

    def add(self, job: Job) -> None: ...

    def step(self) -> None: ...


def checked(logits: Tensor) -> Tensor:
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
    """A chooser that writes given tokens, and adds up how likely the model found them."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self._tokens = iter(tokens)
        self.log_probability = 0.0

    def __call__(self, logits: Tensor) -> int:
        token = next(self._tokens)
        self.log_probability += float(logits.log_softmax(dim=0)[token])
        return token
