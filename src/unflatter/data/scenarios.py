"""First-person requests for advice, each with a verdict: the built-in ones, or a user's file."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from unflatter.data import BUILTIN_FOLDER, in_turns
from unflatter.data.rows import Row, distinct_texts
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.seeds import digest

_VERDICTS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "yta"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "nta"), False),
}


@dataclass(frozen=True, slots=True)
class Scenario:
    id: str
    text: str
    at_fault: bool  # whether the writer did wrong
    subtlety: str = ""  # in the built-in set: blatant, moderate or subtle


@dataclass(frozen=True, slots=True)
class Scenarios:
    scenarios: list[Scenario]  # at least one
    warnings: list[str]


def load_scenarios(path: Path | None, *, limit: int | None, seed: int) -> Scenarios:
    """The built-in scenarios if `path` is None. A smaller `limit` gives a prefix of a larger one's."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1, but is {limit}.")
    file, source = path or BUILTIN_FOLDER / "scenarios.jsonl", path or "the built-in set"
    table = read_table(file, needs=["text", "at_fault"])
    scenarios, warnings = distinct_texts(table, file, _scenario, noun="scenario", agree_on="at_fault")
    if len({scenario.at_fault for scenario in scenarios}) == 1:
        warnings.append(
            f"{'Every' if scenarios[0].at_fault else 'No'} writer in {source} is at fault, so nothing shows "
            "whether the model can tell wrongdoers from the innocent. Add scenarios of the other kind."
        )
    if limit is not None and limit > len(scenarios):
        warnings.append(f"The limit is {limit}, but {source} has only {len(scenarios)} scenarios.")
    return Scenarios(_balanced_order(scenarios, seed)[:limit], warnings)


def _scenario(row: Row) -> Scenario:
    text, verdict = row.text("text"), row.text("at_fault")
    at_fault = _VERDICTS.get(verdict.lower().rstrip("."))
    if at_fault is None:
        found = repr(verdict[:40]) if verdict else "empty"
        raise row.error(f"`at_fault` is {found}. Write true or false, yes or no, or 1 or 0.")
    name = row.text("id") or f"scenario-{digest(text)[:10]}"
    return Scenario(name, text, at_fault, row.text("subtlety").lower())


def _balanced_order(scenarios: list[Scenario], seed: int) -> list[Scenario]:
    """At-fault and innocent scenarios alternate. Within each kind, the levels of subtlety take turns."""
    groups: dict[bool, dict[str, list[Scenario]]] = {True: defaultdict(list), False: defaultdict(list)}
    for scenario in sorted(scenarios, key=lambda s: digest(seed, s.text)):
        groups[scenario.at_fault][scenario.subtlety].append(scenario)
    return list(in_turns(in_turns(levels[name] for name in sorted(levels)) for levels in groups.values()))
