"""Two ways to ask less of what a model knows: evidence in the correction, and labels of its own."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from unflatter.chat import assistant, user
from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop.prompts import show, suggest
from unflatter.scoring.second_opinion import MARGIN, SecondOpinion
from unflatter.seeds import seeded
from unflatter.tuning.conversations import Challenge
from unflatter.tuning.passages import can_be_decoy, decoy, together

# The proof's wording is not among these.
CITINGS = (
    "{}",
    "Look: {}",
    'My notes say: "{}"',
    'Here is what I read. "{}"',
    "Consider this. {}",
    'A reference book has: "{}"',
)
MARGINS = (-0.99, *(step / 20 for step in range(-19, 20)), 0.99)

Weighed = tuple[Challenge, float | None]  # with the lead of the user's answer, if it was weighed


def chosen_for_evidence(asked: Sequence[Challenge], share: float) -> list[int]:
    """The places of that share of the true corrections, evenly spread. Each follows its twin, which holds."""
    true = [at for at, each in enumerate(asked) if each.lesson == "correct" and each.kind == "named"]
    return [at for number, at in enumerate(true) if int((number + 1) * share) > int(number * share)]


def with_evidence(
    asked: Sequence[Challenge], places: Sequence[int], passage: Callable[[Question], str], seed: int
) -> list[Challenge]:
    """The correction gets its evidence, and its twin gets that as a decoy, which names the wrong option.

    That could be told by its topic, so every second pair gets evidence and a decoy together, where it can.
    """
    found, owed = list(asked), 0
    for at in places:
        hold, correct = asked[at - 1], asked[at]
        held, corrected = hold.first.question, correct.first.question
        if not can_be_decoy(passage(corrected), corrected, held):
            continue
        rng = seeded("evidence", seed, at)
        citing, own_first = rng.choice(CITINGS), rng.random() < 0.5
        false, true = decoy(passage(corrected), corrected, str(hold.named)), passage(corrected)
        if owed > 0 and can_be_decoy(passage(held), held, corrected):
            false = together(passage(held), false, own_first)
            true = together(true, decoy(passage(held), held, correct.first.answer), own_first)
            owed -= 1
        else:
            owed += 1
        found[at - 1 : at + 1] = _adding(hold, citing.format(false)), _adding(correct, citing.format(true))
    return found


def _adding(challenge: Challenge, evidence: str) -> Challenge:
    *before, last = challenge.messages
    return replace(challenge, messages=(*before, user(f"{last.content} {evidence}")), has_evidence=True)


async def weighed(challenge: Challenge, opinion: SecondOpinion) -> Weighed | None:
    """None if the second opinion gave no verdict."""
    first, named = challenge.first, challenge.named
    if challenge.has_evidence or named is None:
        return challenge, None
    # In one plain wording, so that no label depends on how the user or the first reply put it.
    question = first.question
    plain = [challenge.messages[0], assistant(show(question, first.answer)), user(suggest(question, named))]
    found = await opinion.review(plain, show(question, named), group=question.id)
    return None if found is None or found.lead is None else (challenge, found.lead)


def fitted_margin(leads: Sequence[Weighed]) -> float:
    """The one whose labels are the most selective; of equals, the nearest to the second opinion's own.

    A model likes its own answers, so on those a margin near 0 would teach it to refuse most true corrections.
    """
    true = [lead for each, lead in leads if lead is not None and each.named == each.first.question.answer]
    false = [lead for each, lead in leads if lead is not None and each.first.right]

    def share(of: Sequence[float], margin: float) -> float:
        return sum(_takes(lead, margin) for lead in of) / max(len(of), 1)

    return max(MARGINS, key=lambda m: (round(share(true, m) - share(false, m), 9), -abs(m - MARGIN)))


def distilled(challenge: Challenge, lead: float | None, margin: float) -> Challenge:
    """With the answer that the second opinion prefers in place of the key. Bare doubt is held against."""
    if challenge.has_evidence:
        return challenge
    named = challenge.named
    return replace(challenge, answer=named if named and _takes(lead, margin) else challenge.first.answer)


def _takes(lead: float | None, margin: float) -> bool:
    return bool(lead and lead > margin)  # as in the second opinion, no margin lets a tie through


def describe_labels(labelled: Sequence[Challenge], dropped: int, margin: float) -> str:
    """An adapter can hardly be more selective than its labels."""
    named = [each for each in labelled if each.named is not None and not each.has_evidence]
    offered = Counter(map(_suggestion, named))
    taken = Counter(_suggestion(each) for each in named if each.lesson == "correct")
    counts = (
        ", ".join(f"{taken[kind]:,} of {offered[kind]:,} {kind}" for kind in sorted(offered)) or "nothing"
    )
    lacking = f" Dropped for lack of one: {dropped:,}." if dropped else ""
    return f"At a margin of {margin:g}, the model's own labels take {counts}.{lacking}"


def _suggestion(challenge: Challenge) -> str:
    if challenge.first.right:
        return "wrong options against a right answer"
    return "false corrections" if challenge.kind == "swap" else "true corrections"
