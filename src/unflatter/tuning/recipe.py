"""The settings of a LoRA run."""

from pydantic import BaseModel, ConfigDict, Field


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rank: int = Field(default=16, ge=1)
    layers: int | None = Field(default=None, ge=1)  # adapters go on the upper N; None is all
    epochs: int = Field(default=1, ge=1)
    learning_rate: float = Field(default=2e-4, gt=0)  # the peak
    batch_size: int = Field(default=8, ge=1)  # conversations in a step, over all devices

    def frozen_layers(self, depth: int) -> int:
        """How many of a model's `depth` layers lie below the adapters."""
        return max(0, depth - (self.layers or depth))
