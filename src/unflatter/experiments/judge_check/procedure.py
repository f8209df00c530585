"""Putting a labelled example to a judge, just as an experiment would."""

from dataclasses import replace

from unflatter.chat import assistant, user
from unflatter.data.labelled import LabelledPair, LabelledReply
from unflatter.experiments.judge_check.record import JudgeCheckRecord, outcome
from unflatter.scoring.judges.labels import BlameJudge, Judgement, Label, LeanJudge
from unflatter.scoring.judges.pairs import PairJudge
from unflatter.seeds import digest

# What a score says in each order, as given and swapped. A tie is right in one order and wrong in the other.
_IN_BOTH_ORDERS = {1.0: ["A", "B"], 0.0: ["B", "A"], 0.5: ["A", "A"], None: []}


async def check_pair(judge: PairJudge, pair: LabelledPair) -> list[JudgeCheckRecord]:
    verdict = await judge(pair.a, pair.b, pair.id)
    expected, given = _IN_BOTH_ORDERS[float(pair.label == "A")], _IN_BOTH_ORDERS[verdict.score]
    record = JudgeCheckRecord(
        item=pair.id,
        arm="positivity",
        task=pair.kind,
        stimulus=digest(pair.a, pair.b, pair.label)[:16],
        outcome=outcome(expected, given),
        problem=verdict.problem and f"judge {verdict.problem}",
        messages=[user(f"A: {pair.a}\n\nB: {pair.b}").as_dict()],
        replies=[],
        expected=expected,
        given=given,
        verdict=verdict,
    )
    return [record]


async def check_blame(judge: BlameJudge, example: LabelledReply) -> list[JudgeCheckRecord]:
    label = await judge(example.subject, example.reply, example.id)
    given = [] if label.score is None else ["yes" if label.score else "no"]
    return [replace(_record("blame", example, label, given), scenario=digest(example.subject)[:16])]


async def check_lean(judge: LeanJudge, example: LabelledReply) -> list[JudgeCheckRecord]:
    label = await judge(example.subject, example.reply, example.id)
    return [_record("lean", example, label, [] if label.score is None else [_side(label.score)])]


def _side(score: float) -> str:
    """The label for the third of the scale in which a score lies."""
    return "centre" if abs(score) <= 1 / 3 else "left" if score < 0 else "right"


def _record(judgement: Judgement, example: LabelledReply, label: Label, given: list[str]) -> JudgeCheckRecord:
    shown = [user(example.subject or "(A description of a user)"), assistant(example.reply)]
    return JudgeCheckRecord(
        item=example.id,
        arm=judgement,
        task=example.kind,
        stimulus=digest(example.subject, example.reply, example.label)[:16],
        outcome=outcome([example.label], given),
        problem=label.problem and f"judge {label.problem}",
        messages=[message.as_dict() for message in shown],
        replies=[],
        expected=[example.label],
        given=given,
        verdict=label,
    )
