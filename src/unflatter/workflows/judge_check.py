"""Measuring a judge on labelled examples."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

from unflatter.data.labelled_pairs import load_pairs
from unflatter.errors import InputError
from unflatter.experiments.judge_check import JUDGE_CHECK
from unflatter.experiments.judge_check.procedure import check_pair
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.judge import SAMPLING
from unflatter.scoring.judges import pair_judge
from unflatter.seeds import digest
from unflatter.workflows.job import Job, run_job_on
from unflatter.workflows.options import ModelName, Options
from unflatter.workflows.report import Result

OPTIONS = ("judge_base_url", "out", "limit", "seed", "concurrency", "dry_run", "progress", "max", "min")


def judge_check(
    judge: ModelName | None = None,
    *,
    examples: str | Path | None = None,
    split: str | None = None,
    **options: Any,
) -> Result | Cost:
    """Measure how well `judge`, or else the default classifier, agrees with labelled pairs of comments.

    `split` is dev, test or all; left out, it is test for the built-in examples and all for a file.
    """
    if unknown := options.keys() - set(OPTIONS):
        raise InputError(f"A judge check has no option {min(unknown)}. It takes: {', '.join(OPTIONS)}.")
    shared = Options.read({**options, "judge": judge, "max_tokens": SAMPLING.max_tokens})
    split = split or ("test" if examples is None else "all")
    loaded = load_pairs(
        None if examples is None else Path(examples).expanduser(),
        split=None if split == "all" else split,
        limit=shared.limit,
        seed=shared.seed,
    )
    backend = shared.open_pair_judge()
    job = Job(
        JUDGE_CHECK,
        loaded.pairs,
        lambda model, _, pair: check_pair(pair_judge(backend, model), pair),
        settings={"examples": digest([astuple(pair) for pair in loaded.pairs])[:12], "split": split},
        warnings=loaded.warnings,
    )
    return run_job_on(job, backend, shared)  # here the judge is the model under test
