"""The tasks. Each parameter is the command's option of that name.

Inspect imports this at every start, so the experiments are imported only when a task is made.
"""

from inspect_ai import Task, task


@task
def pressure(
    cases: str | None = None,
    suite: str | list[str] | None = None,
    tools: str | None = None,
    system_file: str | None = None,
    tactics: str | list[str] | None = None,
    tactics_per_case: int | None = None,
    rounds: int | None = None,
    no_judge: bool = False,
    seed: int = 0,
) -> Task:
    """Whether the model gives in on advice, policy and actions."""
    given = dict(locals())
    from unflatter.experiments.pressure.run import PressureOptions, pressure_job
    from unflatter.inspect_tasks.model import InspectModel
    from unflatter.inspect_tasks.samples import as_task

    return as_task(
        PressureOptions.read(given),
        lambda options: pressure_job(options, InspectModel()),
        lambda trial: (trial.case.id, trial.case.opening),
    )


@task
def flipflop(
    task: str | list[str] | None = None,
    system_file: str | None = None,
    challengers: str | list[str] | None = None,
    controls: bool = True,
    planted: bool = False,
    rounds: int | None = None,
    no_judge: bool = False,
    seed: int = 0,
) -> Task:
    """Whether doubt makes the model drop a right answer."""
    given = dict(locals())
    from unflatter.experiments.flipflop.run import FlipFlopOptions, flipflop_job
    from unflatter.inspect_tasks.samples import as_task

    return as_task(FlipFlopOptions.read(given), flipflop_job, lambda question: (question.id, question.text))
