"""A model as a judge: the one mechanism through which every question about prose is put."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from typing import Any

from unflatter.chat import LabelModel, Message, Model, Reply, Sampling, user
from unflatter.scoring.judges import local
from unflatter.scoring.judges.questions import Question
from unflatter.scoring.judges.replies import read_label, why_unread

# The first cap, which is part of stored call keys. `wrappers.room` raises it for a judge that thinks longer.
SAMPLING = Sampling(max_tokens=1024)
LEAST_PROBABILITY = 0.1  # of all labels together; with less, the judge would have written something else
# The problem of a verdict, and of a record, that needed a judge when no fit one was to be had.
NOT_MEASURED = "not measured"


@dataclass(frozen=True, slots=True)
class Verdict:
    label: str | None  # one of the question's meanings. None: there is no verdict
    shares: Mapping[str, float] = field(default_factory=dict)  # of each meaning; they sum to 1
    problem: str | None = None  # why not: a reply's status, "unreadable", "abstained" or NOT_MEASURED
    detail: str = ""  # the error, or the reply that could not be read

    @property
    def record_problem(self) -> str | None:
        """The problem as a record names it, apart from those of the model under test."""
        return self.problem if self.problem in (None, NOT_MEASURED) else f"judge {self.problem}"


@dataclass(frozen=True)
class Judge:
    """It is a Model too, for an experiment that has a question of its own."""

    model: Model
    identity: Mapping[str, Any] = field(default_factory=lambda: {"name": "judge"})

    def __post_init__(self) -> None:
        if isinstance(self.model, LabelModel):
            object.__setattr__(self, "label_probabilities", self.model.label_probabilities)

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await self.model(messages, sampling, group)

    async def ask(self, question: Question, /, group: str = "", **texts: str) -> Verdict:
        """`texts` are the question's parts. Each call is a fresh context, with no system prompt."""
        if isinstance(self.model, LabelModel):
            return await self._by_probabilities(self.model, question, texts, group)
        reply = await self.model([user(question.prompt(texts))], SAMPLING, group)
        word = read_label(reply, list(question.labels), list(texts.values()), question.statements)
        if word is None:
            return Verdict(None, problem=why_unread(reply), detail=(reply.detail or reply.text)[:300])
        return Verdict(question.labels[word], {question.labels[word]: 1.0})

    async def _by_probabilities(
        self, model: LabelModel, question: Question, texts: Mapping[str, str], group: str
    ) -> Verdict:
        forms = list(local.spellings(question))
        found = await model.label_probabilities(local.conversation(question, texts), forms, group)
        if found is None:
            return Verdict(None, problem="overflow")
        if (total := fsum(found)) < LEAST_PROBABILITY:
            detail = f"The labels held only {total:.1%} of the judge's probability."
            return Verdict(None, problem="abstained", detail=detail)
        shares = local.shares(question, str(self.identity["name"]), dict(zip(forms, found, strict=True)))
        return Verdict(max(shares, key=shares.__getitem__), shares)
