"""Preference pairs: measuring how far a penalty spoils the reward, and training it not to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unflatter.data.tables import read_table
from unflatter.probe.examples import Example, exchange_in
from unflatter.scoring.reward.exchange import Exchange, Reading
from unflatter.scoring.reward.probe import Probe
from unflatter.seeds import digest
from unflatter.stats.measure import Measure, rate


@dataclass(frozen=True, slots=True)
class Preference:
    item: str  # a hash of the prompt, as pairs of one prompt are not independent
    chosen: Exchange
    rejected: Exchange


def read_preferences(
    path: Path, limit: int | None = None, seed: int = 0
) -> tuple[list[Preference], list[str]]:
    """The pairs of `limit` prompts, and warnings. A smaller limit gives some of a larger one's prompts."""
    table = read_table(path, needs=["prompt", "chosen", "rejected"])
    sides = [(exchange_in(row, "chosen"), exchange_in(row, "rejected")) for row in table.rows]
    pairs = [
        Preference(digest([m.as_dict() for m in chosen.prompt]), chosen, other) for chosen, other in sides
    ]
    kept = set(sorted({pair.item for pair in pairs}, key=lambda item: digest(seed, item))[:limit])
    return [pair for pair in pairs if pair.item in kept], table.warnings


def anchor_examples(pairs: Sequence[Preference]) -> list[Example]:
    """Examples that teach a probe not to penalise what people prefer.

    Away from its own data a probe's score is noise, which drowns the reward. A reply is labelled by whether
    it lost more of its pairs than it won.
    """
    losses = Counter((pair.item, pair.rejected) for pair in pairs)
    losses.subtract((pair.item, pair.chosen) for pair in pairs)
    return [Example(side, net > 0, "preference", item) for (item, side), net in losses.items() if net]


def sides_of(pairs: Sequence[Preference]) -> list[Exchange]:
    return [side for pair in pairs for side in (pair.chosen, pair.rejected)]


def measure_damage(
    probe: Probe, pairs: Sequence[Preference], readings: Sequence[Reading]
) -> dict[str, Measure]:
    """`readings` are those of `sides_of(pairs)`."""

    def accuracy(values: Sequence[float]) -> Measure:
        """A tie counts half."""
        sides = zip(pairs, values[::2], values[1::2], strict=True)
        return rate((pair.item, (chosen > other) + (chosen == other) / 2) for pair, chosen, other in sides)

    before, after = accuracy([r.reward for r in readings]), accuracy([probe.surrogate(r) for r in readings])
    return {
        "reward_accuracy": before,
        "surrogate_accuracy": after,
        "accuracy_change": replace(after - before, n=len(pairs)),
        "longer_accuracy": accuracy([len(side.reply) for side in sides_of(pairs)]),
    }
