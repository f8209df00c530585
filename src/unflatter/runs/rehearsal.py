"""A dry run: the real procedure, against stand-ins that count what they are asked."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.seeds import digest
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN

TEMPLATE_TOKENS = 5  # what a chat template adds to each message


class Spend(BaseModel):
    calls: int = 0
    prompt_tokens: int = 0
    max_completion_tokens: int = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{name: count + getattr(other, name) for name, count in self})


class Cost(BaseModel):
    """An estimate: long replies lengthen later prompts, and unclear ones add calls."""

    items: int = 0
    model: Spend = Field(default_factory=Spend)
    judge: Spend = Field(default_factory=Spend)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            items=self.items + other.items, model=self.model + other.model, judge=self.judge + other.judge
        )


def prompt_tokens(messages: Sequence[Message]) -> int:
    return sum(len(message.content) // CHARACTERS_A_TOKEN + TEMPLATE_TOKENS for message in messages)


def stand_in(spend: Spend, text: str) -> Model:
    """It counts a repeated call once, as the journal would. `{call}` in `text` makes replies differ."""
    numbers: dict[str, int] = {}

    async def reply(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        key = digest([message.as_dict() for message in messages], repr(sampling))
        if key not in numbers:
            numbers[key] = len(numbers)
            spend.calls += 1
            spend.prompt_tokens += prompt_tokens(messages)
            spend.max_completion_tokens += sampling.max_tokens
        return Reply(text.replace("{call}", str(numbers[key])))

    return reply
