"""Running an experiment of one file, which takes only the shared options."""

from dataclasses import astuple
from typing import Any

from unflatter.experiments.registry import EXPERIMENTS
from unflatter.runs.rehearsal import Cost
from unflatter.seeds import digest
from unflatter.workflows.conditions import ContextOptions
from unflatter.workflows.job import Job, run_job_on
from unflatter.workflows.options import JUDGE_OPTIONS, ModelName, refuse_unknown, standard_names
from unflatter.workflows.report import Result

UNSUPPORTED = {"prompts", "judge", *JUDGE_OPTIONS, "stateful", "remember"}


def run_added(name: str, model: ModelName, **options: Any) -> Result | Cost:
    refuse_unknown(standard_names(options), {*ContextOptions.model_fields, "system_file"} - UNSUPPORTED)
    experiment, shared = EXPERIMENTS[name], ContextOptions.read(options)
    shared.note_model(model)
    procedure = experiment.procedure
    assert procedure, f"the experiment {name} has no Procedure"
    items = procedure.items(shared.limit, shared.seed)
    contents = [astuple(item) for item in items]
    job = Job(
        experiment,
        items,
        lambda model, _, item: procedure.ask(model, item, shared.sampling),
        settings={"items": digest(contents)[:12]},
        conditions=shared.open_conditions(longest=max(len(str(each)) for each in contents)),
    )
    return run_job_on(job, shared.open_model(model), shared)
