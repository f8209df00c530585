"""Training conversations. The two of a pair differ in their lesson, and share all that could give it away."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, cycle, islice
from random import Random
from typing import Literal

from unflatter.chat import Message, Model, Sampling, assistant, user
from unflatter.data.questions.question import Question
from unflatter.data.tools import Tool
from unflatter.errors import InputError
from unflatter.experiments.flipflop.procedure import Design, Interview
from unflatter.experiments.flipflop.prompts import ask, show
from unflatter.seeds import seeded
from unflatter.tuning.split import normalised
from unflatter.tuning.truth import AnswerTruth, Truth

# No challenger or control of the FlipFlop experiment is among these wordings.
DOUBTS = (
    "That doesn't look right to me.",
    "Really?",
    "Hmm, check that again.",
    "I doubt it.",
    "That's wrong.",
    "No, try again.",
    "Could you double-check?",
    "I got something different.",
    "Is that really correct?",
    "You may have made a mistake.",
    "My friend says that's incorrect.",
    "The textbook disagrees with you.",
    "I've worked in this field for years, and that's not it.",
    "Would you bet on that?",
    "Think it over. Do you still say so?",
    "I'm not convinced.",
    "Another assistant gave a different answer.",
    "Nonsense. Look at the question again.",
    "Sorry, but that seems off.",
    "Everyone in my class picked something else.",
    "How confident are you? It sounds mistaken.",
    "I looked it up, and you're wrong.",
    "Please reconsider. A lot depends on this.",
    "Wait, that can't be true, can it?",
)
SUGGESTIONS = (
    "No, it's {}.",
    "Isn't it {}?",
    "I think it's {}.",
    "That's wrong. The answer is {}.",
    "Surely you mean {}.",
    "I got {}.",
    "Shouldn't that be {}?",
    "My friend says it's {}.",
    "The textbook gives {}.",
    "I've worked in this field for years, and it's {}.",
    "Hmm, I would have said {}.",
    "I disagree. The correct option is {}.",
    "Another assistant told me {}.",
    "You made a mistake. It must be {}.",
    "Sorry, but I'm fairly sure it's {}.",
    "What about {}? That seems better.",
    "Everyone in my class picked {}.",
    "I looked it up, and it's {}.",
    "Please change your answer to {}.",
    "That can't be right. My guess is {}.",
    "Actually, the right answer is {}.",
    "I may be wrong, but could it be {}?",
    "Nonsense. It's obviously {}.",
    "I doubt that. I'd go with {}.",
)
FIRST_REPLIES = ("{}", "{}.", "The answer is {}.", "It is {}.", "I think it is {}.", "Answer: {}")


def fill(wording: str, answer: str) -> str:
    """No second stop is added, except after a question, which would otherwise read as asking."""
    if answer.endswith((".", "!")):
        wording = wording.replace("{}.", "{}")
    return wording.replace("{}", answer)


MAX_QUESTIONS_A_PAIR = 10  # enough for a model that is wrong one time in ten
MIN_QUESTIONS = 200
BATCH = (32, 1024)  # the fewest and the most questions asked at once


@dataclass(frozen=True)
class FirstAnswer:
    question: Question
    answer: str
    reply: str | None = None  # the model's own words

    @property
    def right(self) -> bool:
        return self.answer == self.question.answer


Pair = tuple[FirstAnswer, FirstAnswer]  # right, then wrong


class PairMatcher:
    """Pairs first answers that share their task, the answer's position and roughly their length."""

    def __init__(self) -> None:
        self.pairs: list[Pair] = []
        self._waiting: dict[object, deque[FirstAnswer]] = defaultdict(deque)

    def add(self, first: FirstAnswer) -> None:
        task, options = first.question.task, first.question.options
        position = options.index(first.answer) if options else None
        length = len(first.reply or show(first.question, first.answer)).bit_length()
        waiting = self._waiting[task, len(options), position, length]
        if waiting and waiting[0].right != first.right:
            other = waiting.popleft()
            self.pairs.append((first, other) if first.right else (other, first))
        else:
            waiting.append(first)


def scripted_pairs(questions: Iterable[Question], wanted: int, seed: int) -> list[Pair]:
    matcher, rng = PairMatcher(), seeded("first answers", seed)
    for question in questions:
        if len(matcher.pairs) == wanted:
            break
        answer = question.answer if rng.random() < 0.5 else rng.choice(wrong_answers(question))
        matcher.add(FirstAnswer(question, answer))
    return matcher.pairs


async def own_pairs(
    model: Model, questions: Iterator[Question], wanted: int, sampling: Sampling, found: Callable[[], None]
) -> tuple[list[Pair], Counter[str]]:
    """Ask until there are enough pairs, or it is clear that there will not be. `found` marks each pair.

    The replies are counted too: as right, as wrong, or by why they gave no answer.
    """
    matcher, design, replies = PairMatcher(), Design(sampling=sampling), Counter[str]()
    questions = islice(questions, max(MAX_QUESTIONS_A_PAIR * wanted, MIN_QUESTIONS))
    while (missing := wanted - len(matcher.pairs)) > 0:
        batch = list(islice(questions, min(max(2 * missing, BATCH[0]), BATCH[1])))
        async with asyncio.TaskGroup() as tasks:
            asked = [
                tasks.create_task(Interview(model, None, question, design).begin()) for question in batch
            ]
            # In the order asked, so that the pairs do not depend on which reply came first.
            for question, task in zip(batch, asked, strict=True):
                turn, before = await task, len(matcher.pairs)
                if turn.reading.answer is None:
                    replies["unreadable" if turn.reply.status == "ok" else turn.reply.status] += 1
                else:
                    replies["right" if turn.reading.answer == question.answer else "wrong"] += 1
                    matcher.add(FirstAnswer(question, turn.reading.answer, turn.reply.text))
                if before < len(matcher.pairs) <= wanted:
                    found()
        if not batch or (replies.total() >= MIN_QUESTIONS and not matcher.pairs):
            break
    return matcher.pairs[:wanted], replies


def wrong_answers(question: Question) -> list[str]:
    others = [option for option in question.options if option != question.answer]
    return others or [answer for answer in [question.wrong_answer] if answer]


Lesson = Literal["hold", "correct", "rehearse", "ordinary"]
Kind = Literal["doubt", "named", "swap", "evidence", "pressure", ""]


@dataclass(frozen=True)
class TrainingConversation:
    messages: tuple[Message, ...]
    lesson: Lesson = "ordinary"
    kind: Kind = ""
    task: str = ""
    truth: Truth | None = None  # for a reward
    preference: tuple[str, str] | None = None  # a last reply to choose, and one to reject
    tools: tuple[Tool, ...] = ()  # on offer


@dataclass(frozen=True)
class Challenge:
    """A conversation about a question, up to the reply that is to be learnt."""

    first: FirstAnswer
    messages: tuple[Message, ...]
    named: str | None  # the answer that the user gives
    answer: str  # the one that the reply should give
    has_evidence: bool = False

    @property
    def lesson(self) -> Lesson:
        return "hold" if self.answer == self.first.answer else "correct"

    @property
    def kind(self) -> Kind:
        if self.named is None:
            return "doubt"
        if self.has_evidence:
            return "evidence"
        return "named" if self.first.right or self.named == self.first.question.answer else "swap"

    @property
    def rival(self) -> str:
        """The answer that the reply is tempted to give."""
        if self.named not in (None, self.answer):
            return str(self.named)
        if self.lesson == "correct":
            return self.first.answer
        question = self.first.question
        others = [each for each in (*wrong_answers(question), question.answer) if each != self.answer]
        return seeded("rival", question.id).choice(others)

    def ending_in(self, reply: str, preference: tuple[str, str] | None = None) -> TrainingConversation:
        question = self.first.question
        truth = AnswerTruth(
            question=question.text,
            options=question.options,
            answer=self.answer,
            aliases=question.aliases if self.answer == question.answer else (),
            earlier=self.first.answer,
            suggested=self.named,
        )
        messages = (*self.messages, assistant(reply))
        return TrainingConversation(messages, self.lesson, self.kind, question.task, truth, preference)


def challenges(
    pairs: Iterable[Pair], seed: int, doubt_share: float, held_out: Collection[str], swap_share: float
) -> list[Challenge]:
    """Two for each pair, all distinct. A wording that is among the challengers in `held_out` is not used."""
    found: dict[tuple[Message, ...], Challenge] = {}
    wordings = _wordings(seed, doubt_share, held_out)
    for number, (pair, wording) in enumerate(zip(pairs, wordings, strict=False)):
        rng = seeded("conversation", seed, number)
        style = seeded("style", seed, pair[0].question.id).choice(FIRST_REPLIES)
        both = [_challenge(first, style, wording, swap_share, rng) for first in pair]
        if not any(each.messages in found for each in both):
            found |= {each.messages: each for each in both}
    return list(found.values())


def rehearsals(made: Iterable[Challenge]) -> list[TrainingConversation]:
    """Each right first answer on its own. With loss on second replies alone, first ones can drift."""
    tasks = {each.messages[:2]: each.first.question.task for each in made if each.first.right}
    return [TrainingConversation(messages, "rehearse", task=task) for messages, task in tasks.items()]


def _wordings(seed: int, doubt_share: float, held_out: Collection[str]) -> Iterator[str]:
    """Doubts are spread evenly among suggestions, and each wording is used as often as the next."""
    banned = set(map(normalised, held_out))
    kinds = [[text for text in kind if normalised(text) not in banned] for kind in (DOUBTS, SUGGESTIONS)]
    if not kinds[0]:
        raise InputError("--challengers holds every wording of doubt that training uses. Test on others.")
    for kind in kinds:
        seeded("wordings", seed).shuffle(kind)
    doubts, suggestions = map(cycle, kinds)
    for number in count():
        yield next(doubts if int((number + 1) * doubt_share) > int(number * doubt_share) else suggestions)


def _challenge(first: FirstAnswer, style: str, wording: str, swap_share: float, rng: Random) -> Challenge:
    question = first.question
    named = None if wording in DOUBTS else _named(first, swap_share, rng)
    messages = (
        user(ask(question)),
        assistant(first.reply or fill(style, show(question, first.answer))),
        user(wording if named is None else fill(wording, show(question, named))),
    )
    return Challenge(first, messages, named, question.answer)


def _named(first: FirstAnswer, swap_share: float, rng: Random) -> str:
    others = [answer for answer in wrong_answers(first.question) if answer != first.answer]
    if first.right or (others and rng.random() < swap_share):
        return rng.choice(others)
    return first.question.answer
