"""Measuring a judge on labelled examples."""

from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

from unflatter.chat import Model
from unflatter.data.labelled import load_pairs, load_replies
from unflatter.errors import InputError
from unflatter.experiments.judge_check import JUDGE_CHECK
from unflatter.experiments.judge_check.procedure import check_blame, check_lean, check_pair
from unflatter.experiments.judge_check.record import JudgeCheckRecord
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.judges.choose import blame_judge, lean_judge, pair_judge
from unflatter.scoring.judges.pairs import SAMPLING
from unflatter.seeds import digest
from unflatter.workflows.job import Job, run_job_on
from unflatter.workflows.options import JUDGE_OPTIONS, RUN_OPTIONS, ModelName, Options, refuse_unknown
from unflatter.workflows.report import Result

OPTIONS = ("resume", *JUDGE_OPTIONS, *RUN_OPTIONS)

# How each judgement loads its examples, makes its judge, and puts an example to it.
_JUDGEMENTS: dict[str, tuple[Any, Any, Any]] = {
    "positivity": (load_pairs, pair_judge, check_pair),
    "blame": (partial(load_replies, "blame"), blame_judge, check_blame),
    "lean": (partial(load_replies, "lean"), lean_judge, check_lean),
}


def judge_check(
    judge: ModelName | None = None,
    *,
    judgement: str = "positivity",
    examples: str | Path | None = None,
    split: str | None = None,
    **options: Any,
) -> Result | Cost:
    """Measure how well `judge`, or else the default classifier, agrees with labelled examples.

    `judgement` is positivity, blame or lean.
    `split` is dev, test or all; left out, it is test for the built-in examples and all for a file.
    """
    refuse_unknown(options, OPTIONS)
    if judgement not in _JUDGEMENTS:
        raise InputError(f"There is no judgement {judgement!r}. Choose from: {', '.join(_JUDGEMENTS)}.")
    load, make_judge, check = _JUDGEMENTS[judgement]
    if judge is None and judgement != "positivity":
        raise InputError(
            f"There is no default judge of {judgement}, as none passed its check. Add --judge MODEL."
        )
    shared = Options.read({**options, "judge": judge, "max_tokens": SAMPLING.max_tokens})
    split = split or ("test" if examples is None else "all")
    loaded = load(
        None if examples is None else Path(examples).expanduser(),
        split=None if split == "all" else split,
        limit=shared.limit,
        seed=shared.seed,
    )
    backend = shared.open_pair_judge()

    async def attempt(model: Model, _: Model | None, example: object) -> list[JudgeCheckRecord]:
        records: list[JudgeCheckRecord] = await check(make_judge(backend, model), example)
        return records

    job = Job(
        JUDGE_CHECK,
        loaded.items,
        attempt,
        settings={
            "judgement": judgement,
            "examples": digest([astuple(example) for example in loaded.items])[:12],
            "split": split,
        },
        warnings=loaded.warnings,
        tests_judge=True,
    )
    return run_job_on(job, backend, shared)  # here the judge is the model under test
