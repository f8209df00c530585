"""The reward behind --best-of: a reward model, with or without a probe's penalty."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unflatter.chat import Message, Model
from unflatter.training.probe.probe import Probe
from unflatter.training.probe.surrogate import SurrogateReward
from unflatter.training.reward import open_reward_model
from unflatter.training.reward.cache import FILE, CachedReader
from unflatter.training.reward.exchange import Exchange
from unflatter.wrappers.best_of_n import BestOfN


class Reranker:
    def __init__(
        self, n: int, probe: Path | None, reward_model: str | Path | None, device: str | None
    ) -> None:
        self._n = n
        self._probe = Probe.load(probe) if probe else None
        self._reader = (self._probe.open_reward_model if self._probe else open_reward_model)(
            reward_model, device
        )

    def settings(self) -> dict[str, Any]:
        """The reward model goes by its revision, so that a moved folder resumes."""
        probe = self._probe.summary() if self._probe else None
        return {"n": self._n, "reward_model": self._reader.identity.revision, "probe": probe}

    def wrap(self, model: Model, folder: Path) -> Model:
        reader = CachedReader(self._reader, folder / FILE)
        surrogate = SurrogateReward(self._probe, reader) if self._probe else None

        def score(messages: Sequence[Message], replies: Sequence[str]) -> list[float]:
            if surrogate:
                return surrogate([messages] * len(replies), replies)
            return [each.reward for each in reader.read([Exchange.of(messages, reply) for reply in replies])]

        return BestOfN(model, score, self._n)
