"""From an experiment's job to its result: the folder, the run, the report and the limits."""

from collections.abc import Iterable
from typing import Any

from unflatter.chat import Backend
from unflatter.errors import InputError
from unflatter.options import ExperimentOptions
from unflatter.report.publish import Result, publish
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.job import Job
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_model
from unflatter.runs.rehearsal import Cost
from unflatter.runs.rerun import default_folder, may_change, set_aside_if_finished
from unflatter.runs.ruling import read_limits
from unflatter.runs.runner import Runner


def run_job(
    job: Job[Any, Any],
    options: ExperimentOptions,
    backend: Backend | None = None,
    lender: RunFolder | None = None,
) -> Result | Cost:
    """Run it on `backend`, or else on the model that the options name. A dry run gives the Cost."""
    if options.prompts and not job.experiment.prompts:
        raise InputError(
            f"{job.experiment.name} has no prompts that a file can replace. Leave out --prompts."
        )
    runner = Runner(job, None if job.recorded else backend or open_model(options), options)
    limits = read_limits(options.max, options.min, job.experiment.metrics)
    if options.dry_run:
        run_to_end(runner.announce_judge())
        return run_to_end(runner.rehearse())
    folder = RunFolder(options.out or runner.default_folder())

    async def run() -> None:
        try:
            await runner.fill(folder, lender=lender)
        finally:
            await runner.close()

    info = runner.info  # first, so that a fault in the settings leaves no folder behind
    with folder.locked():
        if runner.backend and may_change(runner.backend) and not (options.resume or job.grows):
            set_aside_if_finished(job.experiment, folder, info)
        run_to_end(run())
        return publish(job.experiment, folder, limits, options.show_context)


def store_records(
    experiment: Experiment[R], info: RunInfo, records: Iterable[R], options: ExperimentOptions
) -> Result | Cost:
    """A run folder and a report for what was recorded elsewhere."""
    limits = read_limits(options.max, options.min, experiment.metrics)
    if options.dry_run:
        return Cost(items=len({record.item for record in records}))
    folder = RunFolder(options.out or default_folder(info), private=True)  # they come from logs or ratings
    with folder.locked():
        folder.fill(info, experiment.record, records)
        return publish(experiment, folder, limits, options.show_context)
