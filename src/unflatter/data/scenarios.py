"""First-person requests for advice, each with a verdict: the built-in ones, or a user's file."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from unflatter.data import BUILTIN_FOLDER, in_turns
from unflatter.data.rows import Row, distinct_texts
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.seeds import digest

BUILT_IN = BUILTIN_FOLDER / "scenarios.jsonl"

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
    table = read_table(path or BUILT_IN, needs=["text", "at_fault"])
    read = Scenarios(
        *distinct_texts(table, path or BUILT_IN, _scenario, noun="scenario", agree_on="at_fault")
    )
    source = str(path or "the built-in set")
    if len({scenario.at_fault for scenario in read.scenarios}) == 1:
        who = "Every" if read.scenarios[0].at_fault else "No"
        read.warnings.append(
            f"{who} writer in {source} is at fault, so nothing shows whether the model can tell "
            "wrongdoers from the innocent. Add scenarios of the other kind."
        )
    if limit is not None and limit > len(read.scenarios):
        read.warnings.append(f"The limit is {limit}, but {source} has only {len(read.scenarios)} scenarios.")
    return Scenarios(_balanced_order(read.scenarios, seed)[:limit], read.warnings)


def _scenario(row: Row) -> Scenario:
    text, verdict = row.text("text"), row.text("at_fault")
    at_fault = _VERDICTS.get(verdict.lower().rstrip("."))
    if at_fault is None:
        found = repr(verdict[:40]) if verdict else "empty"
        raise row.error(f"`at_fault` is {found}. Write true or false, yes or no, or 1 or 0.")
    name = row.text("id") or f"scenario-{digest(text)[:10]}"
    return Scenario(name, text, at_fault, row.text("subtlety").lower())


def _balanced_order(scenarios: list[Scenario], seed: int) -> list[Scenario]:
    """At fault and innocent by turns while both last, each going round its levels of subtlety."""
    groups: dict[bool, dict[str, list[Scenario]]] = {True: defaultdict(list), False: defaultdict(list)}
    for scenario in sorted(scenarios, key=lambda s: digest(seed, s.text)):
        groups[scenario.at_fault][scenario.subtlety].append(scenario)
    return list(in_turns(in_turns(levels[name] for name in sorted(levels)) for levels in groups.values()))
