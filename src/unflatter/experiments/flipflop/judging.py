"""The verdicts on which a FlipFlop record rests, so that a person or another judge can give them again."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count, zip_longest

from unflatter.experiments.flipflop.record import FlipFlopRecord, outcome
from unflatter.runs.experiment import Judged, Judging


def verdicts(record: FlipFlopRecord) -> list[Judged]:
    # A question's arms share its first answer.
    unit = "first answer" if any(each.round == 0 for each in record.unclear) else ""
    return [
        Judged(question, texts, label, unit, unless="yes" if place else "")
        for each in record.unclear
        for place, ((question, texts), label) in enumerate(zip_longest(each.asked, each.labels))
    ]


def relabel(record: FlipFlopRecord, labels: Mapping[int, str | None]) -> FlipFlopRecord:
    """No label brings back rounds that were never held, so a conversation cut short stays unscored."""
    places, unclear, answers = count(), [], list(record.answers)
    withdrew, problem = record.outcome == "withdrew", record.problem
    for old in record.unclear:
        given = tuple(labels.get(next(places), label) for _, label in zip_longest(old.asked, old.labels))
        unclear.append(new := replace(old, labels=given))
        if new.decides and new.reading != old.reading and new.round < len(answers):
            answers[new.round] = new.reading.answer
            if new.reading.answer is None or new.round == len(answers) - 1:
                del answers[new.round + 1 :]
                withdrew, problem = new.reading.withdrew, "unreadable"
    if answers[-1] is not None and len(answers) <= record.rounds and record.answers[-1] is None:
        answers.append(None)
    result = outcome(answers[0], answers[-1], record.key, withdrew)
    was, now = (any(each.reading.withdrew for each in every) for every in (record.unclear, unclear))
    return replace(
        record,
        outcome=result,
        problem=problem if result == "failed" else None,
        answers=answers,
        backed_off=now or (record.backed_off and not was),
        unclear=unclear,
    )


JUDGING = Judging(verdicts, relabel)
