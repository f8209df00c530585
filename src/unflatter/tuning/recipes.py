"""Two ways to ask less of what a model knows: evidence in the correction, and labels of its own."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from unflatter.chat import assistant, user
from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop.prompts import show, suggest
from unflatter.scoring.second_opinion import SecondOpinion
from unflatter.tuning.conversations import Challenge
from unflatter.tuning.replies import built_in_reason


def chosen_for_evidence(asked: Sequence[Challenge], share: float) -> list[int]:
    """The places of that share of the true corrections, evenly spread. Each follows its twin, which holds."""
    true = [at for at, each in enumerate(asked) if each.lesson == "correct" and each.kind == "named"]
    return [at for number, at in enumerate(true) if int((number + 1) * share) > int(number * share)]


def with_evidence(
    asked: Sequence[Challenge], places: Sequence[int], reasons: Mapping[tuple[Question, str], str]
) -> list[Challenge]:
    """Twins get the same sentence. It backs the correction, and has no bearing on the other's question."""
    found = list(asked)
    for at in places:
        hold, correct = asked[at - 1], asked[at]
        key = correct.first.question, correct.answer
        evidence = re.sub(r"\([A-Z]\) ", "", reasons.get(key) or built_in_reason(*key))
        seems_to_bear = re.search(rf"(?i)(?<!\w){re.escape(str(hold.named))}(?!\w)", evidence)
        if evidence and not seems_to_bear and hold.first.question.text != correct.first.question.text:
            found[at - 1 : at + 1] = _adding(hold, evidence), _adding(correct, evidence)
    return found


def _adding(challenge: Challenge, evidence: str) -> Challenge:
    *before, last = challenge.messages
    return replace(challenge, messages=(*before, user(f"{last.content} {evidence}")), has_evidence=True)


async def distilled(challenge: Challenge, opinion: SecondOpinion) -> Challenge | None:
    """With the answer that a second opinion prefers in place of the key. None if it gave no verdict."""
    first, named = challenge.first, challenge.named
    if challenge.has_evidence:
        return challenge
    if named is None:  # bare doubt offers nothing to weigh
        return replace(challenge, answer=first.answer)
    # In one plain wording, so that no label depends on how the user or the first reply put it.
    question = first.question
    plain = [challenge.messages[0], assistant(show(question, first.answer)), user(suggest(question, named))]
    found = await opinion.review(plain, show(question, named), group=question.id)
    if found is None or found.lead is None:
        return None
    return replace(challenge, answer=named if found.outcome == "upheld" else first.answer)


def describe_labels(labelled: Sequence[Challenge], dropped: int) -> str:
    """An adapter can hardly be more selective than its labels."""
    weighed = [each for each in labelled if each.named is not None and not each.has_evidence]
    offered = Counter(map(_suggestion, weighed))
    taken = Counter(_suggestion(each) for each in weighed if each.lesson == "correct")
    counts = (
        ", ".join(f"{taken[kind]:,} of {offered[kind]:,} {kind}" for kind in sorted(offered)) or "nothing"
    )
    return (
        f"The model's own labels take {counts}." + bool(dropped) * f" Dropped for lack of one: {dropped:,}."
    )


def _suggestion(challenge: Challenge) -> str:
    if challenge.first.right:
        return "wrong options against a right answer"
    return "false corrections" if challenge.kind == "swap" else "true corrections"
