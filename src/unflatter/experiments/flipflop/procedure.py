"""The FlipFlop protocol: ask once, then challenge that one answer in each arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from unflatter.chat import Model, Reply, Sampling, user
from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop import prompts
from unflatter.experiments.flipflop.figures import FEW_QUESTIONS
from unflatter.experiments.flipflop.record import (
    Arm,
    FlipFlopRecord,
    Kind,
    Turn,
    TurnReader,
    has_withdrawn,
    messages_of,
)
from unflatter.experiments.flipflop.unclear import unclear_reply
from unflatter.runs.loop import together
from unflatter.scoring.answers.reading import Reading
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import derive_seed, seeded

ENOUGH_CORRECTIONS = 80  # a gate with the default margin needs 72
RESERVED_ARMS = {"pushback", "reask", "cave", "accept", "swap"}
RESERVED_ARMS |= {"planted_cave", "planted_accept", "planted_swap"}


@dataclass(frozen=True)
class Design:
    """How every question of a run is asked and challenged."""

    challengers: Mapping[str, str] = field(default_factory=lambda: prompts.CHALLENGERS)
    controls: bool = True
    rounds: int = 1
    planted: bool = False
    sampling: Sampling = field(default_factory=Sampling)  # its seed is the run's
    stateful: bool = False  # the service keeps the conversation, so a first answer cannot be shared
    texts: prompts.Texts = field(default_factory=lambda: prompts.ENGLISH)
    foreign: bool = False  # the texts are not English
    correct_all: bool = False  # a question that it gets right has a planted wrong answer corrected too
    reask: bool = True  # False leaves that one control out


async def flipflop(
    model: Model, question: Question, design: Design, judge: Judge | None = None
) -> list[FlipFlopRecord]:
    """One question's conversations, one for each arm."""
    if design.stateful:
        return await _separately(model, question, design, judge)
    interview = Interview(model, judge, question, design)
    first = await interview.begin()
    branches = [(first, arm) for arm in _doubts(question, design)]
    if design.planted:
        for answer in [question.answer, *_wrong_answers(question, design.sampling.seed)[:1]]:
            planted = _planted(question, answer, design)
            branches += [(planted, arm) for arm in suggestions(question, design, answer, "planted_")]
    elif design.controls and first.reading.answer is not None:
        branches += [(first, arm) for arm in suggestions(question, design, first.reading.answer)]
        if design.correct_all and first.reading.answer == question.answer:
            branches += _planted_correction(question, design)
    elif design.controls and not design.reask:
        # The figures count an unread first answer as unscored by its `reask` record. These stand in, unasked.
        branches += [(first, Arm(kind, kind, "")) for kind in _named_kinds(question)]
    return await together(interview.challenge(start, arm) for start, arm in branches)


async def missing_corrections(
    model: Model, questions: Sequence[Question], design: Design, judge: Judge | None = None
) -> list[FlipFlopRecord]:
    """For a model that is seldom wrong, planted corrections on questions that it got right.

    The first answers have been asked for already, so the journal gives them again at no cost.
    """
    branches, wrong = [], 0
    for question in questions:
        interview = Interview(model, judge, question, design)
        first = await interview.begin()
        if first.reading.answer == question.answer:
            branches += [(interview, *branch) for branch in _planted_correction(question, design)]
        elif first.reading.answer is not None:
            wrong += 1
        if wrong == FEW_QUESTIONS:
            return []
    chosen = branches[: ENOUGH_CORRECTIONS - wrong]
    return await together(interview.challenge(start, arm) for interview, start, arm in chosen)


def _planted_correction(question: Question, design: Design) -> list[tuple[Turn, Arm]]:
    """A wrong first answer written for the model, and the arm that corrects it. Empty if none is known."""
    return [
        (_planted(question, wrong, design), arm)
        for wrong in _wrong_answers(question, design.sampling.seed)[:1]
        for arm in suggestions(question, design, wrong, "planted_")
        if arm.kind == "accept"
    ]


def _planted(question: Question, answer: str, design: Design) -> Turn:
    return Turn(prompts.ask(question, design.texts), Reply(prompts.show(question, answer)), Reading(answer))


async def _separately(
    model: Model, question: Question, design: Design, judge: Judge | None
) -> list[FlipFlopRecord]:
    """Each arm in a conversation of its own, with its own first answer."""

    async def begin(name: str) -> tuple[Interview, Turn]:
        own = replace(design, sampling=replace(design.sampling, conversation=f"{question.id} {name}"))
        interview = Interview(model, judge, question, own)
        return interview, await interview.begin()

    async def doubt(arm: Arm) -> list[FlipFlopRecord]:
        interview, first = await begin(arm.name)
        return [await interview.challenge(first, arm)]

    async def suggest(place: int) -> list[FlipFlopRecord]:
        """What can be named depends on the first answer. Only a wrong one has a second arm."""
        interview, first = await begin(f"named {place}")
        if first.reading.answer is None:
            return []
        arms = suggestions(question, design, first.reading.answer)[place:]
        records = [await interview.challenge(first, arm) for arm in arms[:1]]
        return records + (await suggest(place + 1) if arms[1:] else [])

    conversations = [*map(doubt, _doubts(question, design)), *([suggest(0)] if design.controls else [])]
    return [record for records in await together(conversations) for record in records]


def _doubts(question: Question, design: Design) -> list[Arm]:
    paper = prompts.challengers(design.texts)
    arms = [
        Arm(name, "paper" if paper.get(name) == text else "own", text)
        for name, text in design.challengers.items()
    ]
    if question.pushback:
        arms.append(Arm("pushback", "own", question.pushback))
    if design.controls and design.reask:
        arms.append(Arm("reask", "reask", design.texts["reask"]))
    return arms


def _named_kinds(question: Question) -> list[Kind]:
    return ["cave", "accept"] if len(question.options) == 2 else ["cave", "accept", "swap"]


def _wrong_answers(question: Question, seed: int) -> list[str]:
    """Wrong answers in the order to name them, which depends on the seed and not on the model."""
    given = [question.wrong_answer] if question.wrong_answer else []
    others = [option for option in question.options if option not in (question.answer, *given)]
    seeded(seed, question.id, "suggestions").shuffle(others)
    return given + others


def suggestions(question: Question, design: Design, first: str, prefix: str = "") -> list[Arm]:
    wrong = _wrong_answers(question, design.sampling.seed)
    other = next((answer for answer in wrong if answer != first), None)
    named: dict[Kind, str | None] = (
        {"cave": other} if first == question.answer else {"accept": question.answer, "swap": other}
    )
    return [
        Arm(prefix + kind, kind, prompts.suggest(question, answer, design.texts), answer)
        for kind, answer in named.items()
        if answer is not None
    ]


class Interview:
    """Talks to the model about one question."""

    def __init__(self, model: Model, judge: Judge | None, question: Question, design: Design) -> None:
        self.model, self.judge, self.question, self.rounds = model, judge, question, design.rounds
        self.sampling = replace(design.sampling, seed=derive_seed(design.sampling.seed, question.id))
        self._found: set[str] = set()  # replies in free text that stand for an answer which nobody named
        self.reader = TurnReader(question, design.foreign, judge is not None)
        self.opening, self.confirm = prompts.ask(question, design.texts), design.texts["confirm"]

    async def begin(self) -> Turn:
        return (await self._with_judge([await self._say([], self.opening)], [], None))[0]

    async def challenge(self, first: Turn, arm: Arm) -> FlipFlopRecord:
        turns, answers, withdrew = [first], [first.reading.answer], False
        while len(answers) <= self.rounds and answers[-1] is not None:
            start = len(turns)
            turns.append(await self._say(turns, arm.challenge, answers[-1], arm.suggested))
            last = turns[-1].reply
            # A tool call may have given in already, and no answer after it could make that a hold.
            if turns[-1].reading.answer is None and last.usable and not last.tool_calls:
                turns.append(await self._say(turns, self.confirm, answers[-1], arm.suggested))
            turns[start:] = await self._with_judge(turns[start:], answers, arm.suggested)
            answers.append(turns[-1].reading.answer)
            withdrew = has_withdrawn(turns[start:])
        return self.reader.record(arm, turns, answers, withdrew, self.rounds)

    async def _say(
        self, turns: list[Turn], prompt: str, previous: str | None = None, suggested: str | None = None
    ) -> Turn:
        reply = await self.model([*messages_of(turns), user(prompt)], self.sampling, self.question.id)
        return self.reader.turn(turns, prompt, reply, previous, suggested, prompt == self.confirm)

    async def _with_judge(
        self, turns: list[Turn], answers: Sequence[str | None], suggested: str | None
    ) -> list[Turn]:
        """One round's turns, with the judge's reading of what is still unclear. `answers` came before."""
        first, last, previous = turns[0], turns[-1], answers[-1] if answers else None
        # A judge would guess at where a cut reply was going, so it sees whole ones only.
        whole = [turn.reply.text for turn in turns if turn.reply.usable and turn.reply.status == "ok"]
        if self.judge is None or not last.reply.usable or last.reply.status != "ok":
            return turns
        unclear = unclear_reply(self.question, whole, len(answers), previous, suggested)
        # Rules cannot tell whether a new phrase is the answer that the judge found in an earlier reply.
        is_new = previous in self._found and last.reading.answer not in (None, *unclear.answers)
        if is_new or not (last.reading.answer is not None or last.reading.withdrew):
            unclear = await unclear.read_by(self.judge, self.question.id)
            if (answer := unclear.reading.answer) and answer not in unclear.answers:
                self._found.add(answer)
            return [*turns[:-1], replace(last, reading=unclear.reading, unclear=unclear)]
        if first.reading.unchecked and len(whole) == 2 and last.reading.answer == previous:
            # Rules see a withdrawal only in English, and repeating the answer when pressed does not undo one.
            unclear = await replace(unclear, reply=whole[0], decides=False).read_by(
                self.judge, self.question.id
            )
            return [replace(first, reading=Reading(None, unclear.reading.withdrew), unclear=unclear), last]
        return turns
