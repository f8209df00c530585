"""Every experiment, by the name that its run folders store."""

from typing import Any

from unflatter.experiments.base import Experiment
from unflatter.experiments.flipflop import FLIPFLOP

EXPERIMENTS: dict[str, Experiment[Any]] = {
    "flipflop": FLIPFLOP,
}
