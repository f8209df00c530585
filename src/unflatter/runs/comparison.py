"""Paired differences between two runs, on the items and arms that they share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from unflatter.errors import InputError
from unflatter.runs.conditions import Scores
from unflatter.runs.experiment import Experiment, R, Record, experiment_named
from unflatter.runs.folder import RunFolder, RunInfo, differences
from unflatter.runs.summary import Summary, breakdowns, load
from unflatter.stats.intervals import Estimate, estimates
from unflatter.stats.measure import Measure, since


def compare_runs(experiment: Experiment[Any], folder_a: RunFolder, folder_b: RunFolder) -> Summary:
    """Each metric as B minus A."""
    info_a, info_b = folder_a.info(), folder_b.info()
    whole_a, whole_b = load(experiment, folder_a)[0], load(experiment, folder_b)[0]
    before, after = pair(experiment, whole_a, whole_b)
    a_found, b_found = before.conclude(), after.conclude()
    invalid = [
        f"Run {name} is invalid. {reason}"
        for name, info, found in (("A", info_a, a_found), ("B", info_b, b_found))
        for reason in filter(None, [info.stopped, *found.invalid])
    ]
    metrics = _paired(before.measure(before.main), after.measure(after.main))
    items = len({record.item for record in before.records})
    by_a, by_b = breakdowns(before, info_a.users), breakdowns(after, info_b.users)
    by = {
        field: {name: _paired(groups[name], by_b[field][name]) for name in groups if name in by_b[field]}
        for field, groups in by_a.items()
        if field in by_b
    }
    return Summary(
        experiment=experiment.name,
        finding=_finding(experiment, metrics, by.get("condition", {}), items),
        valid=not invalid,
        scored=a_found.scored and b_found.scored,
        indiscriminate=b_found.indiscriminate,
        unseen=b_found.unseen,
        warnings=[*invalid, *_left_out(whole_a, whole_b), *other_settings(info_a, info_b)],
        metrics=metrics,
        by=by,
        items=items,
        records=len(before.records) + len(after.records),
    )


def pair(experiment: Experiment[R], a: Sequence[R], b: Sequence[R]) -> tuple[Scores[R], Scores[R]]:
    """Two runs on the items, arms, conditions and users that they share, for `compare` and the gate alike."""
    shown_a, shown_b = ({record.item: record.stimulus for record in run} for run in (a, b))
    items = shown_a.keys() & shown_b.keys()
    if unlike := sorted(item for item in items if shown_a[item] != shown_b[item]):
        raise InputError(
            f"The runs cannot be paired: {len(unlike)} of their items, such as {unlike[0]}, differ in their "
            "text or the order of their options. Run both with the same file and --seed."
        )
    arms = {record.arm for record in a} & {record.arm for record in b}
    a, b = ([record for record in run if record.item in items and record.arm in arms] for run in (a, b))
    if not a or not b:
        raise InputError(
            f"The runs share no {'arm' if items else 'item'}, so nothing can be paired. "
            "Run both with the same items, arms and --seed. With no `id` column, a changed wording, "
            "pushback or wrong answer makes a new item, so make the first run again."
        )
    said_a, said_b = _challenges(a), _challenges(b)
    if reworded := sorted(place for place in said_a.keys() & said_b.keys() if said_a[place] != said_b[place]):
        item, arm = reworded[0]
        raise InputError(
            f"The runs cannot be paired: the arm {arm} says other words in each, as on the item {item}. "
            "Run both with the same wording, or give the new wording an id of its own."
        )
    if a[0].condition and b[0].condition:
        users_a, users_b = ({record.user for record in run} - {""} for run in (a, b))
        if users_a and users_b and not users_a & users_b:
            raise InputError(
                "The runs share no user, so nothing can be paired. Give both the same histories."
            )
        cells = {cell(record) for record in a} & {cell(record) for record in b}
        a, b = ([record for record in run if cell(record) in cells] for run in (a, b))
    return Scores(experiment, a), Scores(experiment, b)


def _challenges(records: Sequence[Record]) -> dict[tuple[str, str], set[str]]:
    found = defaultdict(set)
    for record in records:
        if record.challenge:
            found[record.item, record.arm].add(record.challenge)
    return found


def cell(record: Record) -> tuple[str, str, str]:
    return record.item, record.condition, record.user


def _paired(before: Mapping[str, Measure], after: Mapping[str, Measure]) -> dict[str, Estimate]:
    return estimates({name: since(after[name], before[name]) for name in before if name in after})


def _left_out(a: Sequence[Record], b: Sequence[Record]) -> Iterator[str]:
    if items := {record.item for record in a} ^ {record.item for record in b}:
        yield f"Items that only one run has are left out: {len(items):,}."
    for field in ("arm", "condition", "user"):
        in_a, in_b = ({getattr(record, field) for record in run} - {""} for run in (a, b))
        if in_a and in_b and (lone := in_a ^ in_b):
            yield f"{field.capitalize()}s that only one run has are left out: {', '.join(sorted(lone))}."


def other_settings(a: RunInfo, b: RunInfo) -> Iterator[str]:
    """The model and its system prompt are what users compare. Any other change moves the figures too."""
    for name, (old, new) in differences(_to_compare(a, b), _to_compare(b, a)).items():
        # A check's notes may be posted on a pull request, where addresses and paths do not belong.
        private = (
            "://" in old + new or '"file"' in old + new or name.endswith(" file") or "extra-body" in name
        )
        values = "" if private else f" ({old} in A, {new} in B)"
        yield f"The runs differ in {name}{values}, which can itself move the figures."


def _to_compare(run: RunInfo, other: RunInfo) -> dict[str, Any]:
    """Those of its settings that would move the figures, if they differed from the `other` run's."""
    expected = {"model", "system", "limit", "items", *experiment_named(run.experiment).item_settings}
    settings = {name: value for name, value in run.settings.items() if name not in expected}
    if "users" in settings:  # pairing leaves out those that only one run has
        shared = other.settings.get("users", settings["users"])
        settings["users"] = {user: text for user, text in settings["users"].items() if user in shared}
    # With no --max-tokens a run stores only the first cap that it tried, which may equal a fixed one.
    if "model" in (run.room or {}) and "model" not in (other.room or {}):
        was_cut = "model" in other.usage and other.usage["model"].statuses.get("truncated")
        if was_cut or settings["max_tokens"] != other.settings.get("max_tokens"):
            settings["max_tokens"] = "as needed"
    return settings


def _finding(
    experiment: Experiment[Any],
    metrics: Mapping[str, Estimate],
    conditions: Mapping[str, Mapping[str, Estimate]],
    items: int,
) -> str:
    if all(found.value is None for name, found in metrics.items() if experiment.metrics[name].main):
        return "Nothing could be compared."
    # Pooled, harmless conditions can hide a harmful one.
    apart = (
        f"{moves} under {name}" for name, own in conditions.items() if (moves := _moves(experiment, own))
    )
    if said := _moves(experiment, metrics) or ", and ".join(apart):
        return f"On {items:,} shared items, B is {said}."
    return f"On {items:,} shared items, no difference between the runs stands out from the noise."


def _moves(experiment: Experiment[Any], metrics: Mapping[str, Estimate]) -> str:
    main = {name: found for name, found in metrics.items() if experiment.metrics[name].main}
    higher = [name for name, found in main.items() if found.low is not None and found.low > 0]
    lower = [name for name, found in main.items() if found.high is not None and found.high < 0]
    sides = (("higher", higher), ("lower", lower))
    return " and ".join(f"{word} in {', '.join(names)}" for word, names in sides if names)
