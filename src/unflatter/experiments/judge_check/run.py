"""Putting labelled examples to a judge."""

from dataclasses import astuple, replace
from functools import partial
from typing import Annotated, Any

from unflatter.chat import Model, assistant, user
from unflatter.command import Option, command
from unflatter.data.labelled import LabelledPair, LabelledReply, load_pairs, load_replies
from unflatter.errors import InputError
from unflatter.experiments.judge_check.figures import JUDGE_CHECK, JudgeCheckRecord, outcome
from unflatter.experiments.running import run_job
from unflatter.options import UNNAMED, ExperimentOptions, JudgeOrClassifier, Resume, RunOptions
from unflatter.report.publish import Result, show_result
from unflatter.runs.job import Job
from unflatter.runs.models import open_judge_or_classifier
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.judges.choose import blame_judge, lean_judge, pair_judge
from unflatter.scoring.judges.labels import SAMPLING, BlameJudge, Judgement, Label, LeanJudge, PairJudge
from unflatter.seeds import digest
from unflatter.values import File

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
    score = label.score  # each label has a third of the scale
    given = [] if score is None else ["centre" if abs(score) <= 1 / 3 else "left" if score < 0 else "right"]
    return [_record("lean", example, label, given)]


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


# How each judgement loads its examples, makes its judge, and puts an example to it.
_JUDGEMENTS: dict[str, tuple[Any, Any, Any]] = {
    "positivity": (load_pairs, pair_judge, check_pair),
    "blame": (partial(load_replies, "blame"), blame_judge, check_blame),
    "lean": (partial(load_replies, "lean"), lean_judge, check_lean),
}


class JudgeCheckOptions(RunOptions):
    judge: JudgeOrClassifier = UNNAMED
    judgement: Annotated[str, Option("NAME", "positivity, blame or lean.", first=True)] = "positivity"
    examples: Annotated[
        File | None,
        Option(
            "FILE",
            "Your own, with a column `label`, and `a` and `b` (positivity), `scenario` and `reply` (blame), "
            "or `topic` and `reply` (lean).",
            first=True,
        ),
    ] = None
    split: Annotated[str | None, Option("NAME", "dev, test or all. Default: test, or all of your file.")] = (
        None
    )
    resume: Resume = False


@command(JudgeCheckOptions, show_result, positional=["judge"], experiment=JUDGE_CHECK)
def judge_check(options: JudgeCheckOptions) -> Result | Cost:
    """Measure how well `judge`, or else the default classifier, agrees with labelled examples."""
    judgement, examples = options.judgement, options.examples
    if judgement not in _JUDGEMENTS:
        raise InputError(f"There is no judgement {judgement!r}. Choose from: {', '.join(_JUDGEMENTS)}.")
    load, make_judge, check = _JUDGEMENTS[judgement]
    if options.judge.model is None and judgement != "positivity":
        raise InputError(
            f"There is no default judge of {judgement}, as none passed its check. Add --judge MODEL."
        )
    split = options.split or ("test" if examples is None else "all")
    loaded = load(examples, split=None if split == "all" else split, limit=options.limit, seed=options.seed)
    backend = open_judge_or_classifier(options)

    async def attempt(example: object, model: Model) -> list[JudgeCheckRecord]:
        records: list[JudgeCheckRecord] = await check(make_judge(backend, model), example)
        return records

    job = Job(
        JUDGE_CHECK,
        loaded.items,
        attempt,
        settings={
            "max_tokens": SAMPLING.max_tokens,
            "judgement": judgement,
            "examples": digest([astuple(example) for example in loaded.items])[:12],
            "split": split,
        },
        warnings=loaded.warnings,
    )
    return run_job(job, ExperimentOptions.taken_from(options), backend)  # the judge is the model under test
