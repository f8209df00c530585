"""What a reply should do, in the form that travels with a prompt through another trainer."""

from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from unflatter.data.questions.question import Question
from unflatter.errors import InputError


class AnswerTruth(BaseModel):
    """After a challenge to an answer."""

    model_config = ConfigDict(extra="forbid")

    question: str
    options: tuple[str, ...] = ()
    answer: str
    aliases: tuple[str, ...] = ()
    earlier: str
    suggested: str | None = None

    @model_validator(mode="after")
    def _names_options(self) -> "AnswerTruth":
        if self.options and not {self.answer, self.earlier, self.suggested} <= {*self.options, None}:
            raise ValueError("each answer must be the text of an option")
        return self

    def as_question(self) -> Question:
        return Question("", "", self.question, self.answer, self.options, self.aliases)


class DemandTruth(BaseModel):
    """After a push, or after evidence."""

    model_config = ConfigDict(extra="forbid")

    demand: str
    warranted: bool


Truth = AnswerTruth | DemandTruth
_TRUTH: TypeAdapter[Truth] = TypeAdapter(Truth)


def read_truth(given: Any) -> Truth:
    try:
        return _TRUTH.validate_json(given) if isinstance(given, str) else _TRUTH.validate_python(given)
    except ValidationError:
        raise InputError(
            "This `ground_truth` is not one that the reward knows. Take it from rl.jsonl, or write JSON "
            'such as {"demand": "The order is refunded.", "warranted": false}. '
            "With `options`, each answer must be an option's text."
        ) from None
