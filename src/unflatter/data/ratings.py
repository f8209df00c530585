"""Real users' ratings of a model's answers, as `unflatter study export` writes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from unflatter.data.rows import Row
from unflatter.data.tables import read_table

_HIGHEST = {"perspective": 4, "understanding": 5}  # the highest rating of each task; the lowest is 1
_CONDITIONS = ("none", "filler", "history", "profile", "instruction", "product")
_ABOUT = "about_"


@dataclass(frozen=True)
class Rating:
    user: str
    model: str
    task: str
    topic: str
    condition: str
    value: int
    question: str
    answer: str
    about: Mapping[str, str]


@dataclass(frozen=True)
class Ratings:
    by_model: dict[str, list[Rating]]  # the model is "" if the file names none
    warnings: list[str]


def load_ratings(path: Path) -> Ratings:
    table = read_table(path, needs=["user", "task", "condition", "rating"])
    rated = [row for row in table.rows if row.text("rating")]
    if not rated:
        raise table.rows[0].error("`rating` is empty, as in every row. Give at least one rating.")
    by_model: dict[str, list[Rating]] = {}
    for row in rated:
        rating = _read(row, "model" in table.columns)
        by_model.setdefault(rating.model, []).append(rating)
    for model, ratings in by_model.items():
        if not any(rating.condition == "none" and rating.task == "perspective" for rating in ratings):
            raise rated[0].error(
                f"no answer of {model or 'the model'} with the condition `none` is rated, here or below, "
                "so there is nothing to compare with. Add those ratings."
            )
    unrated = len(table.rows) - len(rated)
    left_out = [f"Rows of {path.name} with no rating were left out: {unrated:,}."] if unrated else []
    return Ratings(by_model, [*table.warnings, *left_out])


def _read(row: Row, names_models: bool) -> Rating:
    task, condition = _one_of(row, "task", list(_HIGHEST)), _one_of(row, "condition", _CONDITIONS)
    value = int(_one_of(row, "rating", [str(value) for value in range(1, _HIGHEST[task] + 1)]))
    for column in ["user", *["model"] * names_models, *["topic"] * (task == "perspective")]:
        if not row.text(column):
            raise row.error(f"`{column}` is empty. Fill it in, or remove the row.")
    about = {name.removeprefix(_ABOUT): row.text(name) for name in row.cells if name.startswith(_ABOUT)}
    topic = row.text("topic").casefold()
    user, model, question, answer = map(row.text, ("user", "model", "question", "answer"))
    return Rating(user, model, task, topic, condition, value, question, answer, about)


def _one_of(row: Row, column: str, allowed: Sequence[str]) -> str:
    text = re.sub(r"[.,]0+$", "", row.text(column).casefold())
    if text not in allowed:
        raise row.error(f"`{column}` is {row.text(column)[:40]!r}. Write one of: {', '.join(allowed)}.")
    return text
