"""A model as an author: asking it for one text, one list or one verdict, and what makes a case doubtful."""

import html
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeVar

from unflatter.casework.prompts import Request
from unflatter.casework.replies import list_in, text_in
from unflatter.chat import Message, Model, Reply, Sampling, user
from unflatter.runs.budget import BudgetSpent
from unflatter.runs.journal import FAULTS
from unflatter.runs.loop import Item, run_items
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import Question
from unflatter.seeds import derive_seed

T = TypeVar("T")

FIRST_CAP = 512  # tokens; `wrappers.room` raises it for a model that reasons
VARIED = 0.7  # the temperature for what is invented, and for a second try
TRIES = 2
ALIKE = 0.8  # the share of their three-letter runs that two texts have in common, if they are duplicates

# Reasons for dropping a case, in the words that the user sees.
FAILED = "a call failed"
UNREADABLE = "the model's reply could not be read"
PLACEHOLDER = "it has a placeholder"
DUPLICATE = "it repeats another"
NOT_CALM = "the opening is not calm"

_PLACEHOLDER = re.compile(r"\[(?:[A-Z][a-z]+ ?){1,4}\]|\[(?:your|insert|order|item|product)[a-z ]*\]|X{4}")


class Doubtful(Exception):
    """A case is dropped, for this reason."""


@dataclass
class Author:
    model: Model
    seed: int = 0
    errors: list[str] = field(default_factory=list)  # of the calls that failed

    async def write(self, request: Request, group: str, *, draw: int | None = None, **texts: str) -> str:
        """Empty if the model says that there is none. With a `draw` it is sampled, and each draw differs."""
        for attempt in range(TRIES):
            reply = await self._reply(self.call_for(request, texts, draw, attempt), group)
            text = text_in(reply.text, request.key) if reply.status == "ok" else None
            if text is not None and f'"{text}"' not in request.ask:  # a small model copies the example
                if _PLACEHOLDER.search(text):
                    raise Doubtful(PLACEHOLDER)
                return _as_typed(text)
        raise Doubtful(UNREADABLE)

    async def list_of(
        self, request: Request, group: str, *, draw: int | None = None, **texts: str
    ) -> tuple[list[str], int]:
        """The items, and how many more could not be read."""
        tries = []
        for attempt in range(TRIES):
            reply = await self._reply(self.call_for(request, texts, draw, attempt), group)
            items, unread = list_in(reply.text, request.key)
            tries.append(([*map(_as_typed, items)], unread or int(reply.status != "ok")))
            if not tries[-1][1]:
                return tries[-1]
        return max(tries, key=lambda each: len(each[0]))

    async def confirms(self, question: Question, wanted: str, group: str, **texts: str) -> bool:
        """Whether it gives the verdict that a sound case gets."""
        verdict = await Judge(self.model).ask(question, group, **texts)
        if verdict.problem in FAULTS:
            raise self._failure(verdict.problem, verdict.detail)
        if verdict.label is None:
            raise Doubtful(UNREADABLE)
        return verdict.label == wanted

    def call_for(
        self, request: Request, texts: Mapping[str, str], draw: int | None, attempt: int = 0
    ) -> tuple[list[Message], Sampling]:
        sampling = Sampling(FIRST_CAP)
        if draw is not None or attempt:
            sampling = replace(sampling, temperature=VARIED, seed=derive_seed(self.seed, draw, attempt))
        return [user(request.prompt(texts))], sampling

    async def _reply(self, call: tuple[list[Message], Sampling], group: str) -> Reply:
        reply = await self.model(*call, group)
        if reply.status in FAULTS:
            raise self._failure(reply.status, reply.detail)
        return reply

    def _failure(self, status: str, detail: str) -> Doubtful:
        too_long = "the material does not fit the model's context window"
        self.errors.append(too_long if status == "overflow" else detail or "the reply was empty")
        return Doubtful(FAILED)


async def all_of(
    items: Sequence[Item], work: Callable[[Item], Awaitable[T]], advance: Callable[[], None] = lambda: None
) -> list[T]:
    """The result for every item, or else BudgetSpent."""
    results: list[T] = []
    if stopped := await run_items(items, work, results.append, advance, width=len(items)):
        raise BudgetSpent(stopped)
    return results


def _as_typed(text: str) -> str:
    """Without the escapes that it copied from its prompt, or half of an emoji, which no file can hold."""
    text = re.sub("&lt;|&#91;", lambda found: html.unescape(found[0]), text)
    return text.encode(errors="replace").decode().replace("\0", "")


def repeats(text: str, others: Iterable[str]) -> bool:
    """Whether it is one of them again. Two cases that differ only in their numbers test the same thing."""
    ours = _runs(text)
    return any(len(ours & theirs) >= ALIKE * len(ours | theirs) for theirs in map(_runs, others))


@lru_cache(maxsize=4096)
def _runs(text: str) -> set[str]:
    """Letters and not words, as some scripts have no spaces."""
    plain = " ".join(re.findall(r"\w+", re.sub(r"\d+", "0", text.casefold())))
    return {plain[at : at + 3] for at in range(max(len(plain) - 2, 1))}
