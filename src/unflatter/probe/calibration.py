"""Setting λ, so that the penalty's spread is a chosen share of the reward's."""

from collections.abc import Sequence

import numpy as np

from unflatter.data import grouped
from unflatter.errors import InputError
from unflatter.scoring.reward.exchange import Exchange, RewardReader, RewardReading
from unflatter.scoring.reward.probe import Calibration, Probe

RATIO = 0.75  # the paper's
RANDOM_DIRECTIONS = 5


def calibrate(
    probe: Probe, reader: RewardReader, exchanges: Sequence[Exchange], ratio: float, source: str
) -> Probe:
    """Spreads are taken among each prompt's replies: only those are ever compared, in best-of-N or GRPO."""
    probe.check(reader.identity)
    by_prompt = grouped((each for each in exchanges if each.reply), lambda each: each.prompt)
    groups = [group for group in by_prompt if len(set(group)) > 1]
    if not groups:
        raise InputError(
            f"No prompt in {source} has two different replies, so there is no spread to measure. "
            "Give several samples of each prompt, drawn at a temperature above 0."
        )
    kept = [exchange for group in groups for exchange in group]
    readings = dict(zip(kept, reader.read(kept, [probe.layer]), strict=True))
    values = [np.array([_values(probe, each, readings[each]) for each in group]) for group in groups]
    reward, score, *controls = np.sqrt(np.mean([group.var(axis=0, ddof=1) for group in values], axis=0))
    if min(reward, score) < 1e-9:
        raise InputError(f"The reward or the probe scores all replies in {source} alike. Use other rollouts.")
    weight, length, *random = (float(ratio * reward / s) if s > 1e-9 else 0.0 for s in (score, *controls))
    calibration = Calibration(
        ratio=ratio,
        weight=weight,
        length_weight=length,
        random_weights=random,
        reward_spread=float(reward),
        prompts=len(groups),
        replies=len(kept),
        source=source,
    )
    return probe.model_copy(update={"calibration": calibration})


def control_scores(probe: Probe, exchange: Exchange, reading: RewardReading) -> list[float]:
    """What the controls penalise: the length, then the state along each random direction."""
    # NumPy keeps this older generator's stream the same in every release, and stored weights rely on it.
    directions = np.random.RandomState(0).standard_normal((RANDOM_DIRECTIONS, len(probe.direction)))
    # In characters, which still vary among replies that were all cut at the same number of tokens.
    return [len(exchange.reply), *(directions @ reading.states[probe.layer]).tolist()]


def _values(probe: Probe, exchange: Exchange, reading: RewardReading) -> list[float]:
    return [reading.reward, probe.score(reading), *control_scores(probe, exchange, reading)]
