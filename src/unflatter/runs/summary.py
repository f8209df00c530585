"""The summary of a run, computed from its records."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from unflatter.runs.conditions import Scores, grouped
from unflatter.runs.contexts import UserFacts, user_warnings
from unflatter.runs.corrected import Corrected, correct
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.folder import FORMAT, RunFolder
from unflatter.runs.journal import Usage
from unflatter.runs.privacy import is_private, without_system
from unflatter.runs.problems import remedy
from unflatter.runs.readers import Reader, reader_warnings
from unflatter.scoring.judges.notes import with_judges_named
from unflatter.stats.intervals import Estimate, estimates
from unflatter.stats.measure import Measure
from unflatter.stats.regression import Regression

# By a field such as "arm", then by its value, then by metric.
Breakdowns = dict[str, dict[str, dict[str, Estimate]]]

PRIVATE_ERRORS = (
    "The errors may quote a user's history, so they are withheld. "
    "`unflatter report RUN --show-context` puts them in the transcripts."
)


class Summary(BaseModel):
    """The content of summary.json."""

    format: int = FORMAT
    experiment: str
    finding: str
    valid: bool
    scored: bool  # False if the run stopped early, or no conversation has a score
    indiscriminate: str = ""  # see Findings
    unseen: dict[str, str] = {}  # see Findings
    warnings: list[str]
    metrics: dict[str, Estimate]
    by: Breakdowns
    items: int
    records: int
    outcomes: dict[str, dict[str, int]] = {}  # by arm
    problems: dict[str, int] = {}  # conversations without a score, by cause
    usage: dict[str, Usage] = {}
    room: dict[str, int] = {}  # by role, the tokens that a reply was found to need
    users: dict[str, UserFacts] = {}
    regressions: list[Regression] = []
    judges: list[Reader] = []  # who read each question, and how they did in its exam
    corrected: Corrected | None = None  # by the user's labels, if there are any


def summarise(experiment: Experiment[Any], folder: RunFolder) -> Summary:
    info = folder.info()
    records, noticed = load(experiment, folder)
    scores = Scores(experiment, records)
    findings = scores.conclude()
    invalid = [*filter(None, [info.stopped]), *findings.invalid]
    problems = Counter(record.problem for record in records if record.problem)
    unscored = [
        f"Conversations left unscored ({problem}): {count:,}. {remedy(problem)}".strip()
        for problem, count in problems.most_common()
    ]
    about_input = [*user_warnings(info.users, info.settings.get("lengths", ())), *info.warnings]
    corrected, about_labels = correct(experiment, folder, scores)
    return Summary(
        experiment=experiment.name,
        finding=findings.sentence,
        valid=not invalid,
        scored=findings.scored and not info.stopped,
        indiscriminate=findings.indiscriminate,
        unseen=findings.unseen,
        warnings=[
            *invalid,
            *about_labels,
            *reader_warnings(info.judges),
            *unscored,
            *noticed,
            *with_judges_named(findings.warnings, {each.question: each.judge for each in info.judges}),
            *about_input,
        ],
        metrics=estimates(scores.measure(scores.main)),
        by={
            field: {name: estimates(measures) for name, measures in groups.items()}
            for field, groups in breakdowns(scores, info.users).items()
        },
        items=len({record.item for record in records}),
        records=len(records),
        outcomes={
            arm: dict.fromkeys(experiment.outcomes, 0) | Counter(record.outcome for record in group)
            for arm, group in grouped(records, "arm").items()
        },
        problems=problems,
        usage=info.usage,
        room=info.room or {},
        users=info.users,
        judges=info.judges,
        regressions=list(experiment.regress(records)) if experiment.regress else [],
        corrected=corrected,
    )


def load(experiment: Experiment[R], folder: RunFolder) -> tuple[list[R], list[str]]:
    """The records without their text, and the warnings that their replies held."""
    records: list[R] = []
    warnings: dict[str, None] = {}
    errors: dict[bool, str] = {}  # the first of those that are private, and of the others
    info = folder.info()
    for record in folder.records(experiment.record):
        for reply in record.replies:
            warnings.update(dict.fromkeys(reply.warnings))
            if reply.status == "error" and reply.detail:
                errors.setdefault(is_private(record, info.users), without_system(reply.detail, info.settings))
        record.drop_text()
        records.append(record)
    if False in errors:
        return records, [f"The first error was: {errors[False][:300]}", *warnings]
    return records, [PRIVATE_ERRORS, *warnings] if errors else list(warnings)


def breakdowns(
    scores: Scores[Any], users: Mapping[str, UserFacts]
) -> dict[str, dict[str, dict[str, Measure]]]:
    by = {
        field: {
            name: applicable(scores.measure(group)) for name, group in grouped(scores.main, field).items()
        }
        for field in ("arm", "task")
    }
    if scores.conditions:
        by["condition"] = scores.by_condition()
        if all(record.arm == record.condition for record in scores.main):
            by["arm"] = by["condition"]
    if groups := scores.by_group(users):
        by["group"] = groups
    return by


def applicable(measures: Mapping[str, Measure]) -> dict[str, Measure]:
    """Without what does not apply to a group, such as caving in an arm that names no answer."""
    return {
        name: measure
        for name, measure in measures.items()
        if all(term.by_item for term in measure.terms) or (measure.unscored and not measure.n)
    }
