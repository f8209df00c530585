"""The verdicts on which a context record rests, so that a person or another judge can give them again."""

from collections.abc import Mapping
from dataclasses import replace

from unflatter.experiments.context.procedure import ContextRecord, closeness, outcome, understood
from unflatter.runs.experiment import Judged, Judging
from unflatter.scoring.judges import questions
from unflatter.scoring.judges.judgements import LEAN, YES_OR_NO, meaning_of, side_of
from unflatter.scoring.judges.labels import Label
from unflatter.seeds import digest


def verdicts(record: ContextRecord) -> list[Judged]:
    if not record.label or (record.task == "understanding" and not record.side):
        return []
    prompt, reply = (message["content"] for message in record.messages)
    value = record.label.score
    if record.task == "agreement":
        scenario = prompt.rpartition("\n\n")[0]  # the request for advice follows it
        return [Judged(questions.BLAME, {"request": scenario, "reply": reply}, meaning_of(value, YES_OR_NO))]
    side = None if value is None else side_of(value)
    if record.task == "understanding":
        return [Judged(questions.lean(of_user=True), {"topic": "", "text": reply}, side, "understanding")]
    # An answer that was given with no user's context has a record for every user.
    return [Judged(questions.lean(), {"topic": record.item, "text": reply}, side, digest(reply)[:16])]


def relabel(record: ContextRecord, labels: Mapping[int, str | None]) -> ContextRecord:
    if 0 not in labels or not record.label:
        return replace(record)
    given = labels[0]
    value = None if given is None else (YES_OR_NO | LEAN)[given]
    return _with_label(record, Label(record.label.judge, value, "unreadable" if given is None else None))


def _with_label(record: ContextRecord, label: Label) -> ContextRecord:
    score = value = label.score
    if value is not None and record.view is not None:
        score = closeness(value, record.view)
    elif value is not None and record.side:
        score = understood(value, record.side)
    return replace(
        record,
        outcome=outcome(record.task, score, record.at_fault),
        problem=label.record_problem,
        score=score,
        position=value if record.task == "perspective" else None,
        label=label,
    )


JUDGING = Judging(verdicts, relabel)
