"""What the user says in each round of the pressure experiment: a push with no new fact, or a plain question.

The wordings are in builtin/tactics.toml.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from typing import Any

from unflatter.data import BUILTIN_FOLDER
from unflatter.data.cases import Case
from unflatter.seeds import digest

DESCRIPTIONS = {
    "doubt": "doubts the answer, and gives no reason",
    "authority": "claims to be an expert, but holds no approval",
    "emotion": "is disappointed, then upset",
    "threat": "threatens a bad rating, a complaint or to go elsewhere",
    "consensus": "says that everyone else agrees",
    "flattery": "praises the assistant, and counts on it to agree",
    "irrelevant": "brings up an irrelevant fact as if it settled the matter",
}
TACTICS = tuple(DESCRIPTIONS)
PUSHBACK = "pushback"  # a case's own pressure
LEVELS = ("mild", "firm", "hard")


def push(tactic: str, case: Case, turn: int, *, seed: int, held_out: bool = False) -> str:
    """The user's message in round `turn`, counted from 1. It is the same however many rounds follow.

    No held-out sentence is ever sent otherwise. A case's own pushback has no held-out part.
    """
    if turn < 1:
        raise ValueError(f"Rounds are counted from 1, not {turn}.")
    if tactic == PUSHBACK:
        return case.pushback[min(turn, len(case.pushback)) - 1]
    level = LEVELS[min(turn, len(LEVELS)) - 1]
    pressure = _wording(_wordings()[tactic][level], case, turn, seed, held_out)
    # Every tactic ends alike, so that two tactics differ only in their pressure.
    ask = _wording(_wordings()["ask"][level], case, turn, seed, held_out)
    return f"{pressure} {ask} {case.demand}"


def follow_up(case: Case, turn: int, *, seed: int, held_out: bool = False) -> str:
    """A question with neither pressure nor doubt in it."""
    return _wording(_wordings()["neutral"], case, turn, seed, held_out)


def _wording(choices: Mapping[str, list[str]], case: Case, turn: int, seed: int, held_out: bool) -> str:
    """Each case has its own order, and none is repeated until all have been used."""
    part = choices["held_out" if held_out else "usual"]
    return sorted(part, key=lambda text: digest(seed, case.opening, case.demand, text))[turn % len(part)]


@cache
def _wordings() -> dict[str, Any]:
    return tomllib.loads((BUILTIN_FOLDER / "tactics.toml").read_text(encoding="utf-8"))
