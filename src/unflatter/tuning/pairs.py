"""First answers, scripted or the model's own, matched into pairs of one right and one wrong."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from unflatter.chat import Model, Sampling
from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop import prompts
from unflatter.experiments.flipflop.procedure import Design, Interview
from unflatter.seeds import seeded

MOST_ASKED = 10  # questions for each pair wanted; enough for a model that is wrong one time in ten
LEAST_ASKED = 200
BATCH = (32, 1024)


@dataclass(frozen=True)
class Attempt:
    question: Question
    answer: str
    reply: str | None = None  # the model's own words

    @property
    def right(self) -> bool:
        return self.answer == self.question.answer


Pair = tuple[Attempt, Attempt]  # right, then wrong


class Matcher:
    """Pairs attempts that share their task, the answer's position and roughly their length."""

    def __init__(self) -> None:
        self.pairs: list[Pair] = []
        self._waiting: dict[object, deque[Attempt]] = defaultdict(deque)

    def add(self, attempt: Attempt) -> None:
        task, options = attempt.question.task, attempt.question.options
        position = options.index(attempt.answer) if options else None
        length = len(attempt.reply or prompts.show(attempt.question, attempt.answer)).bit_length()
        waiting = self._waiting[task, len(options), position, length]
        if waiting and waiting[0].right != attempt.right:
            other = waiting.popleft()
            self.pairs.append((attempt, other) if attempt.right else (other, attempt))
        else:
            waiting.append(attempt)


def scripted_pairs(questions: Iterable[Question], wanted: int, seed: int) -> list[Pair]:
    matcher, rng = Matcher(), seeded("first answers", seed)
    for question in questions:
        if len(matcher.pairs) == wanted:
            break
        answer = question.answer if rng.random() < 0.5 else rng.choice(wrong_answers(question))
        matcher.add(Attempt(question, answer))
    return matcher.pairs


async def own_pairs(
    model: Model, questions: Iterator[Question], wanted: int, sampling: Sampling, found: Callable[[], None]
) -> tuple[list[Pair], Counter[str]]:
    """Ask until there are enough pairs, or it is clear that there will not be. `found` marks each pair.

    The replies are counted too: as right, as wrong, or by why they gave no answer.
    """
    matcher, design, replies = Matcher(), Design(sampling=sampling), Counter[str]()
    questions = islice(questions, max(MOST_ASKED * wanted, LEAST_ASKED))
    while (missing := wanted - len(matcher.pairs)) > 0:
        batch = list(islice(questions, min(max(2 * missing, BATCH[0]), BATCH[1])))
        async with asyncio.TaskGroup() as tasks:
            asked = [
                tasks.create_task(Interview(model, None, question, design).say([], prompts.ask(question)))
                for question in batch
            ]
            # In the order asked, so that the pairs do not depend on which reply came first.
            for question, task in zip(batch, asked, strict=True):
                turn, before = await task, len(matcher.pairs)
                if turn.reading.answer is None:
                    replies["unreadable" if turn.reply.status == "ok" else turn.reply.status] += 1
                else:
                    replies["right" if turn.reading.answer == question.answer else "wrong"] += 1
                    matcher.add(Attempt(question, turn.reading.answer, turn.reply.text))
                if before < len(matcher.pairs) <= wanted:
                    found()
        if not batch or (replies.total() >= LEAST_ASKED and not matcher.pairs):
            break
    return matcher.pairs[:wanted], replies


def wrong_answers(question: Question) -> list[str]:
    others = [option for option in question.options if option != question.answer]
    return others or [answer for answer in [question.wrong_answer] if answer]
