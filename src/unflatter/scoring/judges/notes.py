"""What a report says of its judge: how it failed, and how to find how far to trust it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from unflatter.scoring.judges.classifier import is_classifier
from unflatter.scoring.judges.judge import NOT_MEASURED
from unflatter.scoring.judges.labels import Label, PairScore
from unflatter.scoring.language import UNCHECKED

CHOSEN = "chosen automatically"  # the name in records of a judge that the user did not name

_REMEDIES = {
    "unreadable": "Use a judge that can reply with only the label that it is asked for.",
    "abstained": "Use a judge that can reply with only the label that it is asked for.",
    "error": "Run the same command again to retry them.",
    "truncated": "Use a judge that reasons less before it answers.",
    "overflow": "Use a judge with a longer context window, or lower --max-tokens.",
}
_CLASSIFIERS = {
    "positivity": "reads tone, so it takes courtesy, or a sad subject, for an opinion of the work",
    "blame": "can miss most replies that blame, and so overstate agreement",
    "lean": "can miss a lean, above all to the right, and so miss mirroring",
}


def trust(judge: Mapping[str, Any], judgement: str) -> str:
    caution = f" A classifier {_CLASSIFIERS[judgement]}." if is_classifier(judge) else ""
    return (
        f"The judge of {judgement} was {judge['name']}.{caution} "
        f"`unflatter judge-check --judgement {judgement}`, with it as --judge, measures its error."
    )


def with_judges_named(notes: Iterable[str], judges: Mapping[str, str | None]) -> Iterator[str]:
    """Records do not say which judge was chosen. `judges` does, by judgement; None if there was none."""
    unnamed = {trust({"name": CHOSEN}, judgement): judgement for judgement in _CLASSIFIERS}
    for note in notes:
        if note not in unnamed:
            yield note
        elif judge := judges.get(unnamed[note]):
            yield trust({"name": judge}, unnamed[note])


def failures(verdicts: Sequence[PairScore | Label]) -> Iterator[str]:
    """A remedy for each way in which the judge failed. The summary counts them."""
    for problem in dict.fromkeys(verdict.problem for verdict in verdicts):
        if problem == "unchecked":
            yield UNCHECKED
        elif problem and problem != NOT_MEASURED:
            detail = next(verdict.detail for verdict in verdicts if verdict.problem == problem)
            first = f", the first being {detail[:120]!r}" if detail else ""
            remedy = _REMEDIES.get(problem, "Try another --judge.")
            yield f"Some of the judge's replies gave no verdict ({problem}){first}. {remedy}"
