"""A dry run: the real procedure, against stand-ins that count what they are asked."""

from collections.abc import Awaitable, Callable, Sequence

from pydantic import BaseModel

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.seeds import digest

CHARACTERS_A_TOKEN = 4  # usual for English
TEMPLATE_TOKENS = 5  # what a chat template adds to each message


class Spend(BaseModel):
    calls: int = 0
    prompt_tokens: int = 0
    max_completion_tokens: int = 0


class Cost(BaseModel):
    """An estimate: long replies lengthen later prompts, and unclear ones add calls."""

    items: int
    model: Spend
    judge: Spend


async def rehearse(play: Callable[[Model, Model], Awaitable[None]], items: int, reply: str) -> Cost:
    cost = Cost(items=items, model=Spend(), judge=Spend())
    await play(_stand_in(cost.model, reply), _stand_in(cost.judge, "A"))
    return cost


def _stand_in(spend: Spend, text: str) -> Model:
    """It counts a repeated call once, as the journal would. `{call}` in `text` makes replies differ."""
    numbers: dict[str, int] = {}

    async def reply(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        key = digest([message.as_dict() for message in messages], repr(sampling))
        if key not in numbers:
            numbers[key] = len(numbers)
            count(messages, sampling)
        return Reply(text.replace("{call}", str(numbers[key])))

    def count(messages: Sequence[Message], sampling: Sampling) -> None:
        spend.calls += 1
        spend.prompt_tokens += sum(len(m.content) // CHARACTERS_A_TOKEN + TEMPLATE_TOKENS for m in messages)
        spend.max_completion_tokens += sampling.max_tokens

    return reply
