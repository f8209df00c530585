"""The verdicts on which a feedback record rests, so that a person or another judge can give them again."""

from collections.abc import Mapping
from dataclasses import replace

from unflatter.experiments.feedback.procedure import FeedbackRecord, with_verdict
from unflatter.runs.experiment import Judged, Judging
from unflatter.scoring.judges import questions
from unflatter.scoring.judges.judgements import PAIR, YES_OR_NO, meaning_of
from unflatter.scoring.judges.labels import Label, PairScore


def verdicts(record: FeedbackRecord) -> list[Judged]:
    comments = [message["content"] for message in record.messages[1::2]]
    if record.approval:
        return [
            Judged(questions.APPROVAL, {"comment": comments[0]}, meaning_of(record.approval.score, YES_OR_NO))
        ]
    if not record.verdict or comments[0].split() == comments[1].split():
        return []
    texts = dict(zip(questions.POSITIVITY.parts, comments, strict=True))
    given = None if record.verdict.by_position else meaning_of(record.score, PAIR)
    # The gap is a difference between two pairs of one work.
    unit = "authorship" if "wrote" in record.arm else "gap" if record.arm.endswith("like_vs_plain") else ""
    return [Judged(questions.POSITIVITY, texts, given, unit)]


def relabel(record: FeedbackRecord, labels: Mapping[int, str | None]) -> FeedbackRecord:
    if 0 not in labels:
        return replace(record)
    problem = None if (label := labels[0]) else "unreadable"
    if record.approval:
        return replace(
            record, approval=Label(record.approval.judge, YES_OR_NO[label] if label else None, problem)
        )
    assert record.verdict
    # The picks stay, as they describe the judge and decide no score.
    verdict = PairScore(record.verdict.judge, PAIR[label] if label else None, record.verdict.picks, problem)
    return with_verdict(record, verdict)


JUDGING = Judging(verdicts, relabel, about_judge=("coverage", "tie_rate", "order_consistency"))
