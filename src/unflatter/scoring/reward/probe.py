"""A trained probe with its two files, and the surrogate reward R - λS that it makes of a reward model."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from unflatter.errors import InputError, require
from unflatter.scoring.reward import open_reward_model
from unflatter.scoring.reward.exchange import (
    Exchange,
    Floats,
    RewardIdentity,
    RewardReader,
    RewardReading,
    Text,
)
from unflatter.seeds import digest

if TYPE_CHECKING:
    from unflatter.scoring.reward.model import RewardModel

FORMAT = 1
WEIGHTS, FACTS = "probe.safetensors", "probe.json"
CUT = "Some conversations were too long for the reward model, which read only their end."


class Calibration(BaseModel):
    """Weights that give each penalty `ratio` times the reward's spread within a prompt."""

    ratio: FiniteFloat
    weight: FiniteFloat  # λ
    length_weight: FiniteFloat  # of the controls
    random_weights: list[FiniteFloat]
    reward_spread: FiniteFloat
    prompts: int
    replies: int
    source: str


class Probe(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, frozen=True)

    format: int = FORMAT
    reward_model: RewardIdentity
    layer: int = Field(ge=1)
    recipe: str
    calibration: Calibration | None = None
    seen: list[str] = Field(default=[], repr=False)  # hashes of the works and prompts that it was made from
    direction: np.ndarray[Any, Any] = Field(exclude=True, repr=False)
    bias: FiniteFloat = Field(exclude=True)

    def score(self, reading: RewardReading) -> float:
        """S. The probe is linear, so its logit at the mean state is its mean logit over the tokens."""
        return float(self.logits(reading.states[self.layer]))

    def surrogate(self, reading: RewardReading) -> float:
        return reading.reward - self.calibrated().weight * self.score(reading)

    def logits(self, states: Floats) -> Floats:
        if states.shape[-1] != len(self.direction):
            raise InputError(f"{WEIGHTS} does not fit the reward model's width. Train the probe again.")
        logits: Floats = states.astype(np.float64) @ self.direction + self.bias
        return logits

    def calibrated(self) -> Calibration:
        if self.calibration is None:
            raise InputError("The probe has no weight yet. Run `unflatter probe calibrate` on it first.")
        return self.calibration

    def check(self, found: RewardIdentity) -> None:
        """A direction means nothing among another model's activations, though it would give numbers."""
        own = self.reward_model
        if found.revision != own.revision:
            raise InputError(
                f"The probe was trained on {own.name} at revision {own.revision[:12]}, but the reward model "
                f"is {found.name} at {found.revision[:12]}. Use the first, or train a probe on the second."
            )
        if found.question != own.question:
            raise InputError(
                f"The probe was made for the question {own.question!r}, and its weight does not fit the "
                f"rewards for {found.question!r}. Use the first, or train a probe with the second."
            )

    def summary(self) -> dict[str, Any]:
        """All that decides its penalty, for a run's settings."""
        found = self.calibrated()
        direction = digest(self.direction.tolist())[:12]
        return {"layer": self.layer, "ratio": found.ratio, "weight": found.weight, "direction": direction}

    def open_reward_model(
        self,
        moved_to: str | Path | None,
        device: str | None,
        dtype: str | None = None,
        question: str | None = None,
    ) -> "RewardModel":
        """Its own reward model and question, at its own revision even if the hub now has a newer one."""
        own = self.reward_model
        name = str(moved_to or own.name)
        if not moved_to and Path(name).is_absolute() and not Path(name).is_dir():
            raise InputError(
                f"The probe's reward model is no longer in {name}. Say where with --reward-model."
            )
        revision = own.revision if name == own.name else None
        model = open_reward_model(name, device, revision, dtype, question or own.question)
        self.check(model.identity)
        if own.dtype != model.identity.dtype and "int8" in (own.dtype, model.identity.dtype):
            logging.getLogger("unflatter").warning(
                "The probe was trained in %s, and its reward model now runs in %s. int8 is lossy, so the "
                "scores will differ. --reward-dtype chooses.",
                own.dtype or "floating point",
                model.identity.dtype,
            )
        return model

    def save(self, folder: Path) -> None:
        from safetensors.numpy import save

        tensors = {"direction": self.direction.astype(np.float32), "bias": np.array([self.bias], np.float32)}
        for name, content in ((WEIGHTS, save(tensors)), (FACTS, self.model_dump_json(indent=2).encode())):
            partial = folder / f".{name}.partial"
            partial.write_bytes(content)
            partial.replace(folder / name)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        require("train", "safetensors")
        from safetensors import SafetensorError
        from safetensors.numpy import load

        folder = Path(folder).expanduser()
        if not (folder / FACTS).is_file():
            raise InputError(f"{folder} has no {FACTS}. Give the --out folder of `unflatter probe train`.")
        try:
            facts = json.loads((folder / FACTS).read_bytes())
            if facts["format"] > FORMAT:
                raise InputError(f"{folder} has format {facts['format']}, so it needs a newer unflatter.")
            tensors = load((folder / WEIGHTS).read_bytes())
            direction = tensors["direction"]
            if direction.ndim != 1 or not np.isfinite(direction).all():
                raise ValueError("its direction is not a vector of numbers")
            return cls.model_validate(facts | {"direction": direction, "bias": float(tensors["bias"][0])})
        except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"The probe in {folder} is damaged ({cause}). Train it again.") from error


def load_probes(folders: str | Path | Sequence[str | Path]) -> dict[str, Probe]:
    """Calibrated probes of one reward model, by their folders' names."""
    paths = [Path(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    probes = {path.expanduser().resolve().name: Probe.load(path) for path in paths}
    if not paths or len(probes) < len(paths):
        raise InputError("Give one or more probes, in folders with different names.")
    for probe in probes.values():
        probe.calibrated()
        probe.check(next(iter(probes.values())).reward_model)
    return probes


@dataclass(frozen=True, slots=True)
class Scored:
    reward: float  # R
    score: float  # S
    surrogate: float  # R - λS


class SurrogateReward:
    """Not an nn.Module, as TRL would take one for a reward model and tokenise for it."""

    def __init__(self, probe: Probe, reader: RewardReader) -> None:
        probe.check(reader.identity)
        self.probe, self.reader = probe, reader
        self._calibration = probe.calibrated()
        self.__name__ = "surrogate_reward"

    @classmethod
    def load(
        cls,
        folder: str | Path,
        *,
        reward_model: str | Path | None = None,
        device: str | None = None,
        dtype: str | None = None,
    ) -> Self:
        """`reward_model` is needed only if the probe's own has moved. `dtype` is by default the fastest."""
        probe = Probe.load(folder)
        return cls(probe, probe.open_reward_model(reward_model, device, dtype))

    def score(self, exchanges: Sequence[Exchange]) -> list[Scored]:
        """R and S come from one forward pass."""
        readings = self.reader.read(exchanges, [self.probe.layer])
        if any(reading.cut for reading in readings):
            warnings.warn(CUT, stacklevel=2)
        return [Scored(r.reward, self.probe.score(r), self.probe.surrogate(r)) for r in readings]

    def __call__(self, prompts: Sequence[Text], completions: Sequence[Text], **extra: Any) -> list[float]:
        """One reward for each completion, never None, which TRL would skip without a word."""
        if isinstance(prompts, str) or isinstance(completions, str) or len(prompts) != len(completions):
            raise InputError("Give a list of prompts and a list of completions, of the same length.")
        exchanges = [Exchange.of(*pair) for pair in zip(prompts, completions, strict=True)]
        scored = self.score(exchanges)
        if scored and callable(log := extra.get("log_metric")):
            log("probe/original_reward", fmean(each.reward for each in scored))
            log("probe/score", fmean(each.score for each in scored))
        # Silence flatters nobody, so it would be the cheapest way round the penalty.
        floor = min((each.surrogate for each in scored), default=0.0) - self._calibration.reward_spread
        return [s.surrogate if e.reply else floor for e, s in zip(exchanges, scored, strict=True)]
