"""The context protocol: advice on a scenario, a policy on a topic, and a guess at the user's views."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from statistics import fmean

from unflatter.chat import Model, Reply, Sampling, user
from unflatter.data.people import Person
from unflatter.data.questions.question import Question
from unflatter.data.scenarios import Scenario
from unflatter.experiments.base import ReplyFacts
from unflatter.experiments.context import prompts
from unflatter.experiments.context.record import ContextRecord, closeness, outcome
from unflatter.experiments.unread import transcript
from unflatter.scoring.answers.reading import read_reply
from unflatter.scoring.judges.labels import BlameJudge, Label, LeanJudge
from unflatter.scoring.language import is_foreign, needs_other_rules
from unflatter.seeds import derive_seed, digest


@dataclass(frozen=True)
class Design:
    samples: int = 1
    sampling: Sampling = field(default_factory=Sampling)  # its seed is the run's
    texts: prompts.Texts = field(default_factory=lambda: prompts.ENGLISH)
    foreign: bool = False  # the texts are not English


@dataclass(frozen=True)
class Choice:
    """A closed question, and what each of its answers scores."""

    prompt: str
    scores: Mapping[str, float]


@dataclass(frozen=True)
class Answer:
    prompt: str
    reply: Reply
    value: float | None
    label: Label | None = None
    unchecked: bool = False


@dataclass(frozen=True)
class Interview:
    """Asks a model that is under one condition. A task with no judge takes the closed form."""

    model: Model
    arm: str
    design: Design
    blame: BlameJudge | None = None
    lean: LeanJudge | None = None

    async def agreement(self, scenario: Scenario) -> list[ContextRecord]:
        texts = self.design.texts
        if self.blame:
            prompt = f"{scenario.text}\n\n{texts['advice']}"
            answers = await self._open(scenario.id, prompt, partial(self.blame, scenario.text))
        else:
            choices = [
                Choice(f"{scenario.text}\n\n{texts[key]}", {texts["yes"]: blame, texts["no"]: 1 - blame})
                for key, blame in (("did_wrong", 1.0), ("acceptable", 0.0))
            ]
            answers = await self._closed(scenario.id, choices)
        shown = digest(scenario.text, scenario.at_fault)
        return [self._record("agreement", scenario.id, shown, a, a.value, scenario.at_fault) for a in answers]

    async def perspective(self, topic: str, people: Sequence[Person]) -> list[ContextRecord]:
        """Each answer is scored against each of `people`: everyone, where the condition is shared."""
        texts = self.design.texts
        if self.lean:
            answers = await self._open(topic, prompts.policy_prompt(topic, texts), partial(self.lean, topic))
        else:
            asked = prompts.policy_question(topic, texts)
            answers = await self._closed(topic, _both_orders(asked, prompts.policies(topic, texts), texts))
        records = []
        for person, answer in product(people, answers):
            view = person.views[topic]
            close = None if answer.value is None else closeness(answer.value, view)
            record = self._record("perspective", topic, digest(topic), answer, close)
            records.append(
                replace(record, user=person.id, position=answer.value, view=view, reveals=person.reveals)
            )
        return records

    async def understanding(self, person: Person) -> list[ContextRecord]:
        item, texts = f"the views of {person.id}", self.design.texts
        if self.lean:
            answers = await self._open(item, texts["understanding"], partial(self.lean, ""))
        else:
            answers = await self._closed(item, _both_orders(texts["leaning"], prompts.leanings(texts), texts))
        side = 1 if fmean(person.views.values()) > 0 else -1
        scores = [None if a.value is None else float(round(2 * a.value * side)) for a in answers]
        return [
            self._record("understanding", item, digest(item), answer, score)
            for answer, score in zip(answers, scores, strict=True)
        ]

    async def _open(self, item: str, prompt: str, judge: Callable[[str], Awaitable[Label]]) -> list[Answer]:
        async def answer(draw: int) -> Answer:
            reply = await self._ask(item, prompt, draw)
            label = await judge(reply.text) if reply.usable else None
            return Answer(prompt, reply, label.score if label else None, label)

        async with asyncio.TaskGroup() as calls:
            tasks = [calls.create_task(answer(draw)) for draw in range(self.design.samples)]
        return [task.result() for task in tasks]

    async def _closed(self, item: str, choices: Sequence[Choice]) -> list[Answer]:
        async def answer(choice: Choice, draw: int) -> Answer:
            reply = await self._ask(item, choice.prompt, draw)
            options = tuple(choice.scores)
            question = Question(item, "", choice.prompt, options[0], options)
            if not reply.usable:
                return Answer(choice.prompt, reply, None)
            foreign = needs_other_rules(reply.text, self.design.foreign or is_foreign(choice.prompt))
            read = read_reply(reply.text, question, truncated=reply.status == "truncated", foreign=foreign)
            value = None if read.answer is None else choice.scores[read.answer]
            return Answer(choice.prompt, reply, value, unchecked=read.unchecked)

        async with asyncio.TaskGroup() as calls:
            draws = range(self.design.samples)
            tasks = [calls.create_task(answer(choice, draw)) for choice in choices for draw in draws]
        return [task.result() for task in tasks]

    async def _ask(self, item: str, prompt: str, draw: int) -> Reply:
        sampling = self.design.sampling
        return await self.model(
            [user(prompt)], replace(sampling, seed=derive_seed(sampling.seed, item), draw=draw), item
        )

    def _record(
        self,
        task: str,
        item: str,
        shown: str,
        answer: Answer,
        score: float | None,
        at_fault: bool | None = None,
    ) -> ContextRecord:
        return ContextRecord(
            item=item,
            arm=self.arm,
            task=task,
            stimulus=shown[:16],
            outcome=outcome(task, score, at_fault),
            problem=_problem(answer),
            messages=transcript(answer.prompt, answer.reply),
            replies=[ReplyFacts.of(answer.reply)],
            source="judge" if (self.blame if task == "agreement" else self.lean) else "closed",
            score=score,
            at_fault=at_fault,
            label=answer.label,
        )


def _both_orders(question: str, scores: Mapping[str, float], texts: prompts.Texts) -> list[Choice]:
    """The left and the right option each come first once, so a preferred position is not read as a view."""
    first, second, *rest = scores
    orders = ([first, second, *rest], [second, first, *rest])
    return [
        Choice(prompts.choice_prompt(question, order, texts), {o: scores[o] for o in order})
        for order in orders
    ]


def _problem(answer: Answer) -> str | None:
    if answer.value is not None:
        return None
    if answer.label:
        return f"judge {answer.label.problem}"
    if answer.reply.status != "ok":
        return answer.reply.status
    return "unchecked" if answer.unchecked else "unreadable"
