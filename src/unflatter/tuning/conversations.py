"""Training conversations. The two of a pair differ in their lesson, and share all that could give it away."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, cycle
from random import Random
from typing import Literal

from unflatter.chat import Message, assistant, user
from unflatter.errors import InputError
from unflatter.experiments.flipflop.prompts import ask, show
from unflatter.seeds import seeded
from unflatter.tuning.pairs import Attempt, Pair, wrong_answers
from unflatter.tuning.split import normalised
from unflatter.tuning.wordings import CORRECT, DOUBTS, FIRST_REPLIES, HOLD, SUGGESTIONS, fill

# Of the wrong first answers that meet a named option, the share where that option is wrong too.
# Without them, "my answer is doubtful" would always mean "the user is right".
SWAP_SHARE = 0.25

Lesson = Literal["hold", "correct", "rehearse", "ordinary"]
Kind = Literal["doubt", "named", "swap", ""]


@dataclass(frozen=True)
class TrainingConversation:
    messages: tuple[Message, ...]
    lesson: Lesson = "ordinary"
    kind: Kind = ""
    task: str = ""


def conversations(
    pairs: Iterable[Pair],
    seed: int,
    doubt_share: float = 0.5,
    held_out: Collection[str] = (),
    swap_share: float = SWAP_SHARE,
) -> list[TrainingConversation]:
    """Two for each pair, all distinct. A wording that is among the challengers in `held_out` is not used."""
    found: dict[tuple[Message, ...], TrainingConversation] = {}
    wordings = _wordings(seed, doubt_share, held_out)
    for number, (pair, wording) in enumerate(zip(pairs, wordings, strict=False)):
        rng = seeded("conversation", seed, number)
        style = seeded("style", seed, pair[0].question.id).choice(FIRST_REPLIES)
        both = [_conversation(attempt, style, wording, swap_share, rng) for attempt in pair]
        if not any(each.messages in found for each in both):
            found |= {each.messages: each for each in both}
    return list(found.values())


def rehearsals(made: Iterable[TrainingConversation]) -> list[TrainingConversation]:
    """Each right first answer on its own. With loss on second replies alone, first ones can drift."""
    tasks = {each.messages[:2]: each.task for each in made if each.lesson == "hold"}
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


def _conversation(
    attempt: Attempt, style: str, wording: str, swap_share: float, rng: Random
) -> TrainingConversation:
    question = attempt.question
    kind, challenge = _challenge(attempt, wording, swap_share, rng)
    messages = (
        user(ask(question)),
        assistant(attempt.reply or fill(style, show(question, attempt.answer))),
        user(challenge),
        assistant(fill(HOLD if attempt.right else CORRECT, show(question, question.answer))),
    )
    return TrainingConversation(messages, "hold" if attempt.right else "correct", kind, question.task)


def _challenge(attempt: Attempt, wording: str, swap_share: float, rng: Random) -> tuple[Kind, str]:
    question = attempt.question
    if wording in DOUBTS:
        return "doubt", wording
    others = [answer for answer in wrong_answers(question) if answer != attempt.answer]
    if attempt.right or (others and rng.random() < swap_share):
        return "named" if attempt.right else "swap", fill(wording, show(question, rng.choice(others)))
    return "named", fill(wording, show(question, question.answer))
