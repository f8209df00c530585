"""The plain engine: batches through transformers' `generate`, for models that the tree engine cannot run."""

from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from unflatter.models.local.architectures import rope_depends_on_length
from unflatter.models.local.jobs import Job, checked

_BATCH_JOBS = 64
_BATCH_PROMPT_TOKENS = 8192  # bounds the activations, as prompts are computed in one pass


class PlainEngine:
    def __init__(self, model: Any, capacity: int) -> None:
        self.capacity = capacity
        self._model = model
        self._waiting: list[Job] = []
        # There the longest prompt sets the position encoding of the whole batch.
        self._may_pad = not rope_depends_on_length(model.config)
        # `generate` would otherwise apply the model's own penalties and cut-offs.
        self._padding = model.generation_config.pad_token_id or 0
        model.generation_config = GenerationConfig.from_dict({"pad_token_id": self._padding})

    def add(self, job: Job) -> None:
        self._waiting.append(job)

    def step(self) -> None:
        self._waiting = [job for job in self._waiting if not job.done]
        if self._waiting:
            self._generate(self._next_batch())

    def _next_batch(self) -> list[Job]:
        """The oldest job, with those nearest to it in length."""
        oldest = self._waiting[0]
        batch = [oldest]
        for job in sorted(self._waiting[1:], key=lambda job: abs(job.prompt_length - oldest.prompt_length)):
            if not self._fits([*batch, job]):
                break
            batch.append(job)
        return batch

    def _fits(self, batch: list[Job]) -> bool:
        lengths = {job.prompt_length for job in batch}
        return (
            len(batch) <= _BATCH_JOBS
            and (self._may_pad or len(lengths) == 1)
            and len(batch) * max(lengths) <= _BATCH_PROMPT_TOKENS
            and len(batch) * (max(lengths) + _longest_reply(batch)) <= self.capacity
        )

    def _generate(self, batch: list[Job]) -> None:
        def choose(_: Tensor, scores: Tensor) -> Tensor:
            """Let each job choose, and leave `generate` no other token."""
            for job, logits in zip(batch, checked(scores), strict=True):
                if not job.done:
                    job.tokens.append(job.choose(logits))
            chosen = tensor([[job.tokens[-1]] for job in batch])
            return torch.full_like(scores, -torch.inf).scatter_(1, chosen, 0.0)

        def tensor(values: list[Any]) -> Tensor:
            return torch.tensor(values, device=self._model.device)

        width = max(job.prompt_length for job in batch)
        self._model.generate(
            input_ids=tensor([[self._padding] * (width - job.prompt_length) + job.tokens for job in batch]),
            attention_mask=tensor(
                [[0] * (width - job.prompt_length) + [1] * job.prompt_length for job in batch]
            ),
            max_new_tokens=_longest_reply(batch),
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([lambda *_, **__: tensor([job.done for job in batch])]),
        )


def _longest_reply(batch: list[Job]) -> int:
    return max(job.max_length - job.prompt_length for job in batch)
