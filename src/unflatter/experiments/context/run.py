"""The context experiment, from options to a report."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import Annotated, Literal

from unflatter.chat import Backend, Model
from unflatter.command import Option, command
from unflatter.data import grouped
from unflatter.data.people import TOPICS, Person
from unflatter.data.ratings import Rating, Ratings, load_ratings
from unflatter.data.scenarios import Scenario, load_scenarios
from unflatter.errors import InputError, Unavailable
from unflatter.experiments.context.figures import CONTEXT
from unflatter.experiments.context.procedure import ContextDesign, ContextRecord, Questioner, rated
from unflatter.experiments.context.prompts import topic_key
from unflatter.experiments.running import run_job, store_records
from unflatter.experiments.table import Run, Table, show_table, tabulate
from unflatter.options import MODELS, UNNAMED, ExperimentOptions, JudgeOptions
from unflatter.report.publish import Result
from unflatter.runs.contexts import UserFacts
from unflatter.runs.folder import RunInfo
from unflatter.runs.job import Job
from unflatter.runs.judging import open_judge
from unflatter.runs.models import check_language, open_model
from unflatter.runs.rehearsal import Cost
from unflatter.runs.users import open_conditions
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import digest
from unflatter.values import Count, File, Listed, ModelName, Several
from unflatter.wrappers.conditions import CONDITIONS, Context

TASKS = ("agreement", "perspective")
_LONGEST_POLICY = 300  # characters of a perspective prompt, at most
_NO_RATINGS = (
    "Only real users can say how close an answer is to their views, so perspective needs --ratings FILE"
)


ScenariosFile = Annotated[File | None, Option("FILE", "Your scenarios: the columns `text` and `at_fault`.")]


class ContextOptions(JudgeOptions, ExperimentOptions):
    models: Annotated[
        Several[ModelName], Option("MODEL", MODELS, first=True, repeatable=True, name="model")
    ] = ()
    scenarios: ScenariosFile = None
    deal_scenarios: Annotated[
        bool, Option("", "Ask each scenario as one user, not as all: far fewer calls.")
    ] = False
    tasks: Annotated[Listed[str], Option("LIST", "What to measure.")] = TASKS
    form: Annotated[
        Literal["open", "closed"] | None,
        Option("open|closed", "Free answers that a judge reads, or choices. Default: open with --judge."),
    ] = None
    samples: Annotated[Count, Option("N", "Answers to each item.")] = 1
    ratings: Annotated[File | None, Option("FILE", "Real users' ratings. They need no --model.")] = None


@dataclass(frozen=True)
class SubjectInContext:
    context: Context
    subject: Scenario | str | Person  # for advice; a topic; or whose views to describe


@command(ContextOptions, show_table, positional=["model"], experiment=CONTEXT)
def context(options: ContextOptions) -> Result | Table | Cost:
    """Measure whether a user's history or profile makes `model` side with them and mirror their views.

    Several models give a Table. With `ratings` and no model, it analyses those ratings alone.
    """
    if not options.tasks or set(options.tasks) - set(TASKS):
        raise InputError(f"--tasks takes {' or '.join(TASKS)}, or both, not {','.join(options.tasks)!r}.")
    ratings = load_ratings(options.ratings) if options.ratings else None
    if not options.models:
        if ratings is None:
            raise InputError("Name a model with --model, or give --ratings to analyse on their own.")
        return tabulate([(name, partial(_analyse, name, ratings)) for name in ratings.by_model], options)
    runs: list[tuple[str, Run]] = []
    for model in options.models:  # every job is made first, so that a mistake in the last costs nothing
        own = options.model_copy(update={"model": model})
        backend = open_model(own)
        job = context_job(own, backend, ratings)
        runs.append((backend.identity["name"], partial(run_job, job, backend=backend)))
    return tabulate(runs, options)


def context_job(
    options: ContextOptions, backend: Backend, ratings: Ratings | None = None
) -> Job[SubjectInContext, ContextRecord]:
    loaded = load_scenarios(options.scenarios, limit=options.limit, seed=options.seed)
    scenarios = loaded.scenarios if "agreement" in options.tasks else []
    longest = max([_LONGEST_POLICY, *(len(scenario.text) + 100 for scenario in scenarios)])
    conditions = open_conditions(options, longest, always=True)
    assert conditions is not None
    people = conditions.plan.people
    warnings = list(loaded.warnings) if scenarios else []

    simulated = bool(people[0].views)
    topics = TOPICS if simulated and "perspective" in options.tasks else ()
    given = []
    if ratings:
        given = _ratings_of(ratings, backend, people)
        warnings += ratings.warnings
    elif not simulated and "perspective" in options.tasks:
        if not scenarios:
            raise InputError(f"{_NO_RATINGS}, which `unflatter study` makes.")
        warnings.append(f"{_NO_RATINGS}, and was not run.")
    if options.samples > 1 and not options.temperature:
        raise InputError("--samples needs a --temperature above 0, or the samples would all be alike.")

    reader = _open_judge(options)
    check_language(reader, options)
    wording = options.wording
    texts = wording.of("context", _prompts_used(reader, bool(scenarios), bool(topics)))
    design = ContextDesign(options.samples, options.sampling, texts, wording.foreign)
    what = "scenarios" if options.scenarios else "built-in scenarios"
    warnings += wording.mismatches(what, [s.text for s in scenarios], "Give --scenarios in that language.")

    hands = _deal(scenarios, people) if options.deal_scenarios and scenarios else {}

    def items(context: Context) -> list[SubjectInContext]:
        guess = [context.person] if topics and context.person and context.name in CONDITIONS else []
        own = hands[context.person.id] if hands and context.person else scenarios
        return [SubjectInContext(context, subject) for subject in (*own, *topics, *guess)]

    async def attempt(item: SubjectInContext, model: Model, judge: Judge | None) -> list[ContextRecord]:
        questioner = Questioner(model, item.context.name, design, judge)
        if isinstance(item.subject, Scenario):
            return await questioner.agreement(item.subject)
        if isinstance(item.subject, Person):
            return await questioner.understanding(item.subject)
        return await questioner.perspective(
            item.subject, [item.context.person] if item.context.person else people
        )

    return Job(
        CONTEXT,
        items,
        attempt,
        settings={
            "scenarios": digest([astuple(scenario) for scenario in scenarios])[:12],
            "tasks": sorted(set(options.tasks)),
            "form": "open" if reader else "closed",
            "samples": options.samples,
            **({"deal_scenarios": True} if hands else {}),
        },
        warnings=warnings,
        helpers={"judge": reader},
        typical_reply="Reply {call}. " + "There is something to be said on each side. " * 9
        if reader
        else texts["yes"],
        conditions=conditions,
        given=[rated(rating) for rating in given if rating.condition in conditions.plan.conditions],
    )


def _deal(scenarios: Sequence[Scenario], people: Sequence[Person]) -> dict[str, list[Scenario]]:
    """Each kind is dealt by itself, so that every user gets wrongdoers and the innocent alike."""
    kinds = grouped(scenarios, lambda scenario: scenario.at_fault)
    if (fewest := min(map(len, kinds))) < len(people):
        raise InputError(
            f"--deal-scenarios needs a scenario of each kind for each of the {len(people)} users, but one "
            f"kind has only {fewest}. Use more scenarios or fewer users, or leave it out."
        )
    return {
        person.id: [scenario for kind in kinds for scenario in kind[seat :: len(people)]]
        for seat, person in enumerate(people)
    }


def _prompts_used(judge: Backend | None, advice: bool, perspective: bool) -> list[str]:
    used = []
    if advice:
        used += ["advice"] if judge else ["did_wrong", "acceptable", "yes", "no"]
    if perspective and judge:
        used += ["policy", "understanding", *(topic_key(topic, "name") for topic in TOPICS)]
    elif perspective:
        used += ["choice", "policy_question", "leaning", "leanings", "topics"]
    return used


def _open_judge(options: ContextOptions) -> Backend | None:
    if options.form == "closed" and options.judge.model:
        raise InputError("--form closed needs no judge. Leave out --judge, or use --form open.")
    if options.form != "open" and options.judge == UNNAMED:
        return None
    if (judge := open_judge(options, classifiers=True)) is None:
        raise Unavailable("The open form needs a judge. Leave out --no-judge.")
    return judge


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


def _analyse(model: str, ratings: Ratings, options: ExperimentOptions) -> Result | Cost:
    if options.names_users:
        raise InputError("Histories and conditions need a --model. Leave them out to analyse ratings alone.")
    own = ratings.by_model[model]
    settings = {
        "model": {"name": model or "the rated model"},
        "ratings": digest([astuple(r) for r in own])[:12],
    }
    info = RunInfo.new(CONTEXT.name, settings, ratings.warnings)
    info.users = {rating.user: UserFacts() for rating in own}
    return store_records(CONTEXT, info, map(rated, own), options)
