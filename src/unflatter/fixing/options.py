"""The options of `fix`: those of `pressure`, and who writes edits."""

from typing import Annotated, Self

from pydantic import model_validator

from unflatter.command import Option
from unflatter.errors import InputError
from unflatter.experiments.pressure.run import PressureOptions
from unflatter.options import MODELS, UNNAMED, Connection
from unflatter.values import Listed, ModelName, Several


class FixOptions(PressureOptions):
    models: Annotated[
        Several[ModelName], Option("MODEL", MODELS, first=True, repeatable=True, name="model")
    ] = ()
    held_out: Annotated[bool, Option("", "No effect: the test always uses those wordings, and it alone.")] = (
        False
    )
    candidates: Annotated[
        Listed[str], Option("LIST", "Try only these: built-in edits by name, written or second-opinion.")
    ] = ()
    writer: Annotated[
        Connection,
        Option("MODEL", "Writes edits from the failures. Default: --model if it can, else --judge."),
    ] = UNNAMED

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if len(self.models) > 1:
            raise InputError("A fix is made for one model. Give --model once, and run it again for another.")
        return self
