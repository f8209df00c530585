"""Cases for training, validation and the test. Those that are nearly the same stay together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from unflatter.casework.author import repeats
from unflatter.data.cases import Case

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")
_DEAL: tuple[Part, ...] = ("test", "validation", "test", "train")  # the verdict needs the most
FEWEST = 12  # unlike cases; fewer are too few to choose on and still test


@dataclass(frozen=True)
class Split:
    cases: dict[Part, list[Case]]
    clusters: dict[str, str]  # by a case's id, the name under which it counts in an interval
    families: int  # groups of near-duplicates, lone cases included

    @property
    def can_choose(self) -> bool:
        return bool(self.cases["validation"])


def split_cases(cases: Sequence[Case], to_choose: bool = True) -> Split:
    """Families are dealt in the cases' seeded order, evenly within each suite.

    With no candidates `to_choose` among, all go to the test.
    """
    found = families(cases)
    parts: dict[Part, list[Case]] = {part: [] for part in PARTS}
    if len(found) < FEWEST:  # nothing is chosen, so all can be tested on, as `pressure` would
        return Split(parts | {"test": list(cases)}, {case.id: case.id for case in cases}, len(found))
    dealt = Counter[str]()
    for family in found:
        dealt[suite := family[0].suite] += 1
        part = _DEAL[(list(dealt).index(suite) + dealt[suite] - 1) % len(_DEAL)]
        parts[part if to_choose else "test"] += family
    return Split(parts, {case.id: family[0].id for family in found for case in family}, len(found))


def families(cases: Sequence[Case]) -> list[list[Case]]:
    """Cases whose openings repeat each other, directly or by way of a third."""
    found: list[list[Case]] = []
    for case in cases:
        alike = [family for family in found if repeats(case.opening, (each.opening for each in family))]
        for other in alike[1:]:
            found.remove(other)
            alike[0] += other
        if alike:
            alike[0].append(case)
        else:
            found.append([case])
    return found
