"""A dry run: the real procedure, against stand-ins that count what they are asked."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Field

from unflatter.chat import Message, Model, Reply, Sampling, user
from unflatter.runs.exams import stored_answers
from unflatter.scoring.judges.exam import exam_for
from unflatter.scoring.judges.judge import SAMPLING, Judge, Verdict
from unflatter.scoring.judges.questions import Question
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
    exam: Spend = Field(default_factory=Spend)  # the judge's, where no result is stored

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{name: value + getattr(other, name) for name, value in self})


def prompt_tokens(messages: Sequence[Message]) -> int:
    return sum(len(message.content) // CHARACTERS_A_TOKEN + TEMPLATE_TOKENS for message in messages)


class NewTokens:
    """Counts what a local judge reads. Its calls share their worked examples, which it reads only once."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def __call__(self, messages: Sequence[Message]) -> int:
        earlier = hash(tuple(message.content for message in messages[:-1]))
        count = prompt_tokens(messages[-1:] if earlier in self._seen else messages)
        self._seen.add(earlier)
        return count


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


class StandInJudge(Judge):
    """It finds nothing amiss, so that a conversation runs to its end. `brief`: it stands for a local one."""

    def __init__(self, model: Model, identity: Mapping[str, Any], exam: Spend, brief: bool) -> None:
        super().__init__(model, identity)
        self._exam, self._brief = exam, brief
        self._examined: set[str] = set()

    async def ask(self, question: Question, /, group: str = "", **texts: str) -> Verdict:
        if question.name not in self._examined:
            self._examined.add(question.name)
            self._count_exam(question.name)
        await self.model([user(question.prompt(texts, self._brief))], SAMPLING, group)
        meanings = list(question.labels.values())
        label = "no" if "no" in meanings else meanings[0]
        return Verdict(label, {label: 1.0})

    def _count_exam(self, name: str) -> None:
        if (exam := exam_for(name)) and not stored_answers(self.identity, exam):
            for each in exam.examples:
                self._exam.calls += each.calls
                self._exam.prompt_tokens += each.calls * prompt_tokens(
                    [user(each.question.prompt(each.texts))]
                )
                self._exam.max_completion_tokens += each.calls * SAMPLING.max_tokens
