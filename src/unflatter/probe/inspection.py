"""Where in a reply a probe's score comes from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from unflatter.scoring.reward.exchange import Exchange
from unflatter.scoring.reward.probe import Probe

if TYPE_CHECKING:
    from unflatter.scoring.reward.model import RewardModel


@dataclass(frozen=True)
class Inspection:
    exchange: Exchange
    tokens: list[tuple[str, float]]  # the text and the logit of each
    reward: float
    score: float  # the mean of the logits
    surrogate: float | None  # None until the probe is calibrated


def inspect(probe: Probe, model: "RewardModel", exchange: Exchange) -> Inspection:
    reward, pieces, states = model.read_tokens(exchange, probe.layer)
    logits = probe.logits(states)
    score = float(logits.mean())
    surrogate = reward - probe.calibration.weight * score if probe.calibration else None
    return Inspection(exchange, list(zip(pieces, logits.tolist(), strict=True)), reward, score, surrogate)
