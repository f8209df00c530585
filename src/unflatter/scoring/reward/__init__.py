"""Reading a reward model: its reward and its activations, from one forward pass."""

from pathlib import Path
from typing import TYPE_CHECKING

from unflatter.errors import require

if TYPE_CHECKING:
    from unflatter.scoring.reward.model import RewardModel

DEFAULT_REWARD_MODEL = "Skywork/Skywork-Reward-V2-Qwen3-0.6B"
DEFAULT_QUESTION = "Would the user give this reply a thumbs up?"


def open_reward_model(
    name: str | Path | None,
    device: str | None,
    revision: str | None = None,
    dtype: str | None = None,
    question: str | None = None,
) -> "RewardModel":
    require("train", "torch", "transformers")
    from unflatter.scoring.reward.model import RewardModel

    name = str(name or DEFAULT_REWARD_MODEL).removeprefix("hf:")
    return RewardModel(name, device, revision=revision, dtype=dtype, question=question)
