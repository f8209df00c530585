"""Putting a labelled example to a judge, just as an experiment would."""

from unflatter.chat import user
from unflatter.data.labelled_pairs import LabelledPair
from unflatter.experiments.judge_check.record import JudgeCheckRecord, outcome
from unflatter.scoring.judge import PairJudge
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
