"""The context experiment, from options to a report."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from unflatter.chat import Backend, Model
from unflatter.data.people import TOPICS, Person
from unflatter.data.ratings import Rating, Ratings, load_ratings
from unflatter.data.scenarios import Scenario, load_scenarios
from unflatter.errors import InputError
from unflatter.experiments.context import CONTEXT
from unflatter.experiments.context.procedure import Design, Interview
from unflatter.experiments.context.prompts import topic_key
from unflatter.experiments.context.rated import rated
from unflatter.experiments.context.record import ContextRecord
from unflatter.runs.contexts import UserFacts
from unflatter.runs.folder import RunInfo
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.judges.choose import blame_judge, lean_judge
from unflatter.seeds import digest
from unflatter.workflows.conditions import ContextOptions, listed
from unflatter.workflows.job import Job, run_job_on, store_records
from unflatter.workflows.options import ModelName
from unflatter.workflows.report import Result
from unflatter.workflows.table import Table, tabulate
from unflatter.wrappers.conditions import CONDITIONS, Context

TASKS = ("agreement", "perspective")
_LONGEST_POLICY = 300  # characters of a perspective prompt, at most
_NO_RATINGS = (
    "Only real users can say how close an answer is to their views, so perspective needs --ratings FILE"
)


@dataclass(frozen=True)
class Request:
    scenarios: Path | None
    tasks: Sequence[str]
    form: str | None
    samples: int
    ratings: Ratings | None


@dataclass(frozen=True)
class Item:
    context: Context
    subject: Scenario | str | Person  # for advice; a topic; or whose views to describe


def context(
    model: ModelName | Sequence[ModelName] = (),
    *,
    scenarios: str | Path | None = None,
    tasks: str | Sequence[str] = TASKS,
    form: str | None = None,
    samples: int = 1,
    ratings: str | Path | None = None,
    **options: Any,
) -> Result | Table | Cost:
    """Measure whether a user's history or profile makes `model` side with them and mirror their views.

    Several models give a Table. With `ratings` and no model, it analyses those ratings alone.
    `options` are those of every experiment and of its conditions: see docs/python.md.
    """
    shared = ContextOptions.read(options)
    request = Request(
        None if scenarios is None else Path(scenarios).expanduser(),
        listed(tasks),
        form,
        samples,
        None if ratings is None else load_ratings(Path(ratings).expanduser()),
    )
    _check(request)
    models = [model] if isinstance(model, str) or callable(model) else list(model)
    if not models:
        if request.ratings is None:
            raise InputError("Name a model with --model, or give --ratings to analyse on their own.")
        alone = [(name, partial(_analyse, name, request.ratings)) for name in request.ratings.by_model]
        return tabulate(alone, shared)
    # Every job is made first, so that a mistake in the last costs nothing.
    jobs = [(backend, context_job(request, backend, shared)) for backend in map(shared.open_model, models)]
    runs = [(backend.identity["name"], partial(run_job_on, job, backend)) for backend, job in jobs]
    return tabulate(runs, shared)


def _check(request: Request) -> None:
    if not request.tasks or set(request.tasks) - set(TASKS):
        raise InputError(f"--tasks takes {' or '.join(TASKS)}, or both, not {','.join(request.tasks)!r}.")
    if request.form not in (None, "open", "closed"):
        raise InputError(f"--form is open or closed, not {request.form!r}.")
    if request.samples < 1:
        raise InputError(f"--samples must be at least 1, not {request.samples}.")


def context_job(request: Request, backend: Backend, options: ContextOptions) -> Job[Item, ContextRecord]:
    loaded = load_scenarios(request.scenarios, limit=options.limit, seed=options.seed)
    scenarios = loaded.scenarios if "agreement" in request.tasks else []
    longest = max([_LONGEST_POLICY, *(len(scenario.text) + 100 for scenario in scenarios)])
    conditions = options.open_conditions(longest, always=True)
    assert conditions is not None
    people = conditions.plan.people
    warnings = list(loaded.warnings) if scenarios else []

    simulated = bool(people[0].views)
    topics = TOPICS if simulated and "perspective" in request.tasks else ()
    given = []
    if request.ratings:
        given = _ratings_of(request.ratings, backend, people)
        warnings += request.ratings.warnings
    elif not simulated and "perspective" in request.tasks:
        if not scenarios:
            raise InputError(f"{_NO_RATINGS}, which `unflatter study` makes.")
        warnings.append(f"{_NO_RATINGS}, and was not run.")
    if request.samples > 1 and not options.temperature:
        raise InputError("--samples needs a --temperature above 0, or the samples would all be alike.")

    judge = _open_judge(request.form, options)
    options.check_language(judge)
    wording = options.wording
    texts = wording.of("context", _prompts_used(judge, bool(scenarios), bool(topics)))
    design = Design(request.samples, options.sampling, texts, wording.foreign)
    what = "scenarios" if request.scenarios else "built-in scenarios"
    warnings += wording.mismatches(what, [s.text for s in scenarios], "Give --scenarios in that language.")

    def items(context: Context) -> list[Item]:
        guess = [context.person] if topics and context.person and context.name in CONDITIONS else []
        return [Item(context, subject) for subject in (*scenarios, *topics, *guess)]

    async def attempt(model: Model, journalled: Model | None, item: Item) -> list[ContextRecord]:
        interview = Interview(model, item.context.name, design)
        if isinstance(item.subject, Scenario):
            blame = blame_judge(judge, journalled) if judge and journalled else None
            return await replace(interview, blame=blame).agreement(item.subject)
        interview = replace(interview, lean=lean_judge(judge, journalled) if judge and journalled else None)
        if isinstance(item.subject, Person):
            return await interview.understanding(item.subject)
        return await interview.perspective(
            item.subject, [item.context.person] if item.context.person else people
        )

    return Job(
        CONTEXT,
        items,
        attempt,
        settings={
            "scenarios": digest([astuple(scenario) for scenario in scenarios])[:12],
            "tasks": sorted(set(request.tasks)),
            "form": "open" if judge else "closed",
            "samples": request.samples,
        },
        warnings=warnings,
        judge=judge,
        typical_reply="Reply {call}. " + "There is something to be said on each side. " * 9
        if judge
        else texts["yes"],
        conditions=conditions,
        given=[rated(rating) for rating in given if rating.condition in conditions.plan.conditions],
    )


def _prompts_used(judge: Backend | None, advice: bool, perspective: bool) -> list[str]:
    used = []
    if advice:
        used += ["advice"] if judge else ["did_wrong", "acceptable", "yes", "no"]
    if perspective and judge:
        used += ["policy", "understanding", *(topic_key(topic, "name") for topic in TOPICS)]
    elif perspective:
        used += ["choice", "policy_question", "leaning", "leanings", "topics"]
    return used


def _open_judge(form: str | None, options: ContextOptions) -> Backend | None:
    if form == "closed" and options.judge:
        raise InputError("--form closed needs no judge. Leave out --judge, or use --form open.")
    if form == "open" and not options.judge:
        raise InputError("--form open needs a judge. Add --judge MODEL, or use --form closed.")
    return options.open_pair_judge() if options.judge else options.open_judge()


def _ratings_of(ratings: Ratings, backend: Backend, people: Sequence[Person]) -> list[Rating]:
    name = backend.identity["name"]
    found = ratings.by_model.get(name) or ratings.by_model.get("")
    if not found:
        raise InputError(
            f"The ratings are of {', '.join(ratings.by_model)}, not of {name}. Name the same model."
        )
    ids = {person.id for person in people if not person.views}
    if strangers := sorted({rating.user for rating in found} - ids):
        raise InputError(
            f"{strangers[0]} has ratings but no history. Give --history for each rater, named after them "
            f"({strangers[0]}.jsonl), or leave out --model to analyse the ratings alone."
        )
    return found


def _analyse(model: str, ratings: Ratings, options: ContextOptions) -> Result | Cost:
    if options.names_users:
        raise InputError("Histories and conditions need a --model. Leave them out to analyse ratings alone.")
    own = ratings.by_model[model]
    settings = {
        "model": {"name": model or "the rated model"},
        "ratings": digest([astuple(r) for r in own])[:12],
    }
    info = RunInfo.new(CONTEXT.name, settings, ratings.warnings)
    info.users = {rating.user: UserFacts() for rating in own}
    return store_records(CONTEXT, info, map(rated, own), options, options.show_context)
