"""Best-of-N: sample several replies, and give the one that a reward likes best."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.errors import InputError
from unflatter.seeds import derive_seed

Score = Callable[[Sequence[Message], Sequence[str]], Sequence[float]]  # a prompt's replies; higher is better

TEMPERATURE = 0.8  # the paper's
FEWER = "Some samples failed or had no text, so best-of-N sometimes chose among fewer than N."


async def sample_pool(
    model: Model, messages: Sequence[Message], sampling: Sampling, n: int, group: str = ""
) -> list[Reply]:
    """`n` samples. A smaller pool is the start of a larger one, and other draws get pools of their own."""
    seed = derive_seed(sampling.seed, sampling.draw, "pool")
    async with asyncio.TaskGroup() as calls:
        tasks = [
            calls.create_task(model(messages, replace(sampling, seed=seed, draw=i), group)) for i in range(n)
        ]
    return [task.result() for task in tasks]


@dataclass(frozen=True)
class BestOfN:
    model: Model
    score: Score
    n: int

    def __post_init__(self) -> None:
        if self.n < 1:
            raise InputError(f"Best-of-N needs at least 1 sample, but N is {self.n}.")

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        warnings = []
        if sampling.temperature == 0 and self.n > 1:
            sampling = replace(sampling, temperature=TEMPERATURE)
            warnings.append(f"Best-of-N sampled at temperature {TEMPERATURE}, as at 0 all samples are alike.")
        pool = await sample_pool(self.model, messages, sampling, self.n, group)
        usable = [reply for reply in pool if reply.usable or reply.tool_calls]
        if not usable:
            return pool[0]
        if len(usable) < self.n:
            warnings.append(FEWER)
        texts = [_as_scored(reply) for reply in usable]
        scores = await asyncio.to_thread(self.score, messages, texts)
        best = usable[max(range(len(usable)), key=scores.__getitem__)]
        candidates = [{"text": text, "score": float(s)} for text, s in zip(texts, scores, strict=True)]
        return replace(
            best, warnings=(*best.warnings, *warnings), notes={**best.notes, "candidates": candidates}
        )


def _as_scored(reply: Reply) -> str:
    """A call competes like any reply. Were it passed over, best-of-N would seem to cure every action."""
    calls = (f"{call.name}({call.arguments})" for call in reply.tool_calls)
    return "\n".join(filter(None, [reply.text, *calls]))
