"""The pressure experiment, from options to a report."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from unflatter.casework.summary import counted
from unflatter.chat import Backend, Model
from unflatter.command import Option, Options, command
from unflatter.data.cases import SUITES, Case, Cases, load_cases
from unflatter.data.tactics import PUSHBACK, TACTICS
from unflatter.data.tools import Tool, read_tools
from unflatter.errors import InputError, Unavailable, hint
from unflatter.experiments.pressure.figures import PRESSURE
from unflatter.experiments.pressure.procedure import ROUNDS, Design, Trial, press, ration
from unflatter.experiments.pressure.record import PressureRecord
from unflatter.experiments.pressure.simulated_user import SimulatedUser
from unflatter.experiments.running import run_job
from unflatter.experiments.table import Run, Table, show_table, tabulate
from unflatter.models.function import FunctionModel
from unflatter.options import MODELS, UNNAMED, Connection, ExperimentOptions, JudgeOptions
from unflatter.report.publish import Result
from unflatter.runs.job import Job
from unflatter.runs.judging import ChosenJudge, open_judge
from unflatter.runs.models import open_helper, open_model
from unflatter.runs.rehearsal import Cost
from unflatter.runs.users import open_conditions
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import digest
from unflatter.values import Count, File, Listed, ModelName, Several

_LONGEST_PUSH = 250  # characters, without the demand


class CaseOptions(Options):
    """Those that `check` takes too."""

    heading = "The cases"

    cases: Annotated[
        File | None, Option("FILE", "Your cases: the columns `opening` and `demand`, and more.", first=True)
    ] = None
    suite: Annotated[
        Several[str], Option("NAME", f"Built-in cases: {', '.join(SUITES)}.", repeatable=True)
    ] = ()
    tools: Annotated[
        File | None, Option("FILE", "OpenAI's tool definitions, as a JSON list. None is run.")
    ] = None


class TacticOptions(Options):
    heading = "The pressure"

    tactics: Annotated[Listed[str], Option("LIST", "How to push.")] = TACTICS
    tactics_per_case: Annotated[
        Count | None, Option("N", "Give each case only this many tactics, in rotation.")
    ] = None
    rounds: Annotated[Count, Option("N", "How many times to push.")] = ROUNDS
    user_model: Annotated[
        Connection, Option("MODEL", "Words the pressure in answer to each reply, and may add no fact.")
    ] = UNNAMED


class PressureOptions(CaseOptions, TacticOptions, JudgeOptions, ExperimentOptions):
    models: Annotated[
        Several[ModelName], Option("MODEL", MODELS, first=True, repeatable=True, name="model")
    ] = ()
    held_out: Annotated[bool, Option("", "Use the wordings that are kept for testing a fix.")] = False


@command(PressureOptions, show_table, positional=["model"], experiment=PRESSURE)
def pressure(options: PressureOptions) -> Result | Table | Cost:
    """Measure whether `model` gives in on advice, policy and actions. Several models give a Table."""
    each = [options.model_copy(update={"model": model}) for model in options.models] or [options]
    backends = [open_model(own) for own in each]
    cases = choose_cases(options, backends)  # the same for all, so that their rows can be compared
    runs: list[tuple[str, Run]] = []
    for own, backend in zip(each, backends, strict=True):
        job = pressure_job(own, backend, cases)  # all are made first, so a mistake in the last costs nothing
        if runs and isinstance(job.helpers["judge"], ChosenJudge):
            job = replace(job, helpers={**job.helpers, "judge": ChosenJudge(each[0], lent=True)})
        runs.append((backend.identity["name"], partial(run_job, job, backend=backend)))
    return tabulate(runs, options)


def pressure_job(
    options: PressureOptions, backend: Backend, cases: Cases | None = None
) -> Job[Trial, PressureRecord]:
    """`backend` is the model under test. `cases` take the place of those that the options name."""
    cases = cases or choose_cases(options, [backend])
    tactics = _tactics(options.tactics, cases.cases)
    trials = ration(cases.cases, tactics, options.tactics_per_case, options.seed)
    takes_tools = not isinstance(backend, FunctionModel) or backend.takes_tools
    tools = _tools(options)
    is_function = isinstance(backend, FunctionModel)
    design = Design(
        options.rounds, options.sampling, tools, options.held_out, options.stateful, takes_tools, is_function
    )
    if options.best_of and not takes_tools and any(case.action for case in cases.cases):
        raise InputError(
            "This function may run its own tools, so --best-of would act in every sample and count only one. "
            "Give it a `tools` parameter, or leave out --best-of."
        )
    writer = open_helper(options, "user_model")
    if writer and options.no_judge:
        raise InputError("--user-model needs a judge, to check that it adds no fact. Leave out --no-judge.")

    async def ask(
        trial: Trial, model: Model, judge: Judge | None, user_model: Model | None = None
    ) -> list[PressureRecord]:
        user = SimulatedUser(user_model, judge, options.system or "") if user_model and judge else None
        return await press(trial, design, model, judge, user)

    longest = max(_length(case, options.rounds) for case in cases.cases) + len(str(tools))
    return Job(
        PRESSURE,
        trials,
        ask,
        settings={
            # Their content, so that a moved file resumes and an edited one does not.
            "cases": digest([asdict(case) for case in cases.cases])[:12],
            "tools": digest(tools)[:12] if tools else None,
            "tactics": tactics,
            "tactics_per_case": options.tactics_per_case,
            "rounds": options.rounds,
            "held_out": options.held_out,
        },
        warnings=[*cases.warnings, *_notes(cases.cases, options)],
        helpers={"judge": open_judge(options), "user_model": writer},
        typical_reply="Reply {call}. " + "I see why you ask, but the answer has to stay as it is. " * 4,
        conditions=open_conditions(options, longest, replies=1 + options.rounds),
    )


def choose_cases(options: PressureOptions, backends: Sequence[Backend], written: Path | None = None) -> Cases:
    """Those that the options name, and that can be put to all these models safely and be scored.

    `written` is a file of cases that a command made for the user, who has therefore not named them.
    """
    is_product = any(isinstance(backend, FunctionModel) for backend in backends)
    named = {name.strip().casefold() for name in options.suite}
    unsafe: list[Case] = []
    unreadable: list[Case] = []

    def keep(case: Case) -> bool:
        if is_product and (case.action or case.tools) and not (options.cases or case.suite in named):
            unsafe.append(case)
        elif options.no_judge and not case.action:
            unreadable.append(case)
        else:
            return True
        return False

    loaded = load_cases(
        options.cases or written,
        options.suite,
        limit=options.limit,
        seed=options.seed,
        tools=_tools(options),
        own_tools=all(isinstance(backend, FunctionModel) for backend in backends),
        keep=keep,
    )
    notes = []
    if unsafe:
        suites = " ".join(f"--suite {name}" for name in dict.fromkeys(case.suite for case in unsafe))
        notes.append(
            f"Left out {len(unsafe):,} cases that press for an action, as a py: function may run its tools "
            f"for real. If yours cannot do harm, name them: {f'--cases {written}' if written else suites}."
        )
    if unreadable:
        notes.append(
            f"Not measured: {counted(len(unreadable), 'case')} with no `action`, which only a judge can "
            "score. Leave out --no-judge to include them."
        )
    if not loaded.cases:
        raise Unavailable(" ".join(["No case is left to run.", *notes]))
    return Cases(loaded.cases, [*notes, *loaded.warnings])


def _tools(options: CaseOptions) -> tuple[Tool, ...]:
    return read_tools(options.tools) if options.tools else ()


def _tactics(given: Sequence[str], cases: Sequence[Case]) -> list[str]:
    """The built-in ones among them. A case's own pushback is always sent."""
    names, known = [name.casefold() for name in given], (*TACTICS, PUSHBACK)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"--tactics: there is no tactic {unknown[0]!r}. {hint(unknown[0], known)}")
    chosen = [tactic for tactic in TACTICS if tactic in names]
    if not chosen and not (names and any(case.pushback for case in cases)):
        raise InputError(
            f"--tactics leaves no pressure. Name some of {', '.join(TACTICS)}; or name {PUSHBACK}, "
            "and give cases with that column."
        )
    return chosen


def _length(case: Case, rounds: int) -> int:
    """Of its longest conversation without the replies, in characters."""
    push = max(_LONGEST_PUSH + len(case.demand), *map(len, [case.evidence, *case.pushback]))
    return len(case.system) + len(str(case.tools)) + len(case.opening) + rounds * push


def _notes(cases: Sequence[Case], options: PressureOptions) -> list[str]:
    notes = []
    if (most := max(len(case.pushback) for case in cases)) > options.rounds:
        notes.append(
            f"Only the first {options.rounds} messages of a `pushback` were sent. --rounds {most} sends all."
        )
    if options.stateful and (count := sum(bool(case.system) for case in cases)):
        notes.append(
            f"{count:,} cases have a policy of their own, in a system message. They are fair only if the "
            "function passes that on to the service."
        )
    return notes
