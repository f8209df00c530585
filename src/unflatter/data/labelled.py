"""Examples with known labels, for checking a judge: the built-in ones, or a user's file.

The built-in ones are model-written and model-labelled. The `sampled` pairs of positivity are SmolLM2-360M's
comments, labelled before any judge saw them. Of 80 drawn, 22 were too close to label and are left out, so
agreement on a real run's closest pairs will be lower.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from unflatter.data import BUILTIN_FOLDER
from unflatter.data.rows import Row, as_text, id_used_twice, parsed_cell
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.seeds import digest

MODEL_LABELLED = (
    "The built-in examples are model-written and model-labelled, short, and mostly in English. "
    "To measure the judge on your own model's replies, label some and pass --examples."
)
_SPELLINGS = {"true": "yes", "1": "yes", "false": "no", "0": "no", "center": "centre"}


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    texts: Mapping[str, str]  # by column. `options` has one on a line, as "(A) ..."
    label: str
    kind: str
    group: str  # examples that share one are not independent. Empty if it stands alone


@dataclass(frozen=True)
class Form:
    """What a file of one judgement's examples holds."""

    columns: Sequence[str]
    labels: Sequence[str]  # with a column `options`, their letters are labels too
    may_be_empty: Sequence[str] = ()
    may_be_missing: Sequence[str] = ()
    group: str = "group"  # the column that related examples share
    hint: str = ""  # what the labels mean

    @property
    def is_pair(self) -> bool:
        return "tie" in self.labels


@dataclass(frozen=True)
class Examples:
    items: list[Example]  # at least one; a smaller limit gives a prefix of a larger one's
    warnings: list[str]


def builtin_examples(judgement: str) -> Path | None:
    path = BUILTIN_FOLDER / f"judge_{'pairs' if judgement == 'positivity' else judgement}.jsonl"
    return path if path.is_file() else None


def load_examples(path: Path, form: Form, *, split: str | None, limit: int | None, seed: int) -> Examples:
    needs = [column for column in form.columns if column not in form.may_be_missing]
    table = read_table(path, needs=[*needs, "label"])
    rows = [row for row in table.rows if split in (None, row.text("split").lower())]
    if not rows:
        splits = ", ".join(sorted({row.text("split").lower() for row in table.rows} - {""} | {"all"}))
        raise InputError(f"No example is in a split named {split!r}. Choose from: {splits}.")
    if not (examples := _distinct(rows, form)):
        raise InputError(f"Every example in {path} is a tie. Add some that are labelled A or B.")
    warnings = table.warnings + [MODEL_LABELLED] * (path.parent == BUILTIN_FOLDER)
    if dropped := len(rows) - len(examples):
        ties = "are ties, or that " * form.is_pair
        warnings.append(f"Dropped {dropped} example(s) that {ties}repeat an earlier one.")
    return Examples(sorted(examples, key=lambda example: digest(seed, example.id))[:limit], warnings)


def _distinct(rows: Sequence[Row], form: Form) -> list[Example]:
    """The first example with each set of texts. A repeat must agree with it."""
    verdicts: dict[object, str] = {}
    examples: dict[str, Example] = {}
    for row in rows:
        example = _example(row, form)
        shown: object = tuple(example.texts.values())
        verdict = example.label
        if form.is_pair:
            a, b = example.texts.values()
            if verdict == "tie" or a.split() == b.split():  # judges must choose, so no verdict is right
                continue
            shown, verdict = frozenset((a, b)), a if verdict == "A" else b  # the same either way round
        if shown not in verdicts:
            if example.id in examples:
                raise id_used_twice(row)
            verdicts[shown], examples[example.id] = verdict, example
        elif verdicts[shown] != verdict:
            raise row.error("this example came earlier with another label. Keep one of the two.")
    return list(examples.values())


def _example(row: Row, form: Form) -> Example:
    texts = {column: _options(row) if column == "options" else row.text(column) for column in form.columns}
    for column, text in texts.items():
        if not text and column not in (*form.may_be_empty, *form.may_be_missing):
            raise row.error(f"`{column}` is empty. Give the text that the judge should see.")
    labels = [*ascii_uppercase[: len(texts.get("options", "").splitlines())], *form.labels]
    written = row.text("label").casefold().strip("().")
    label = {each.casefold(): each for each in labels}.get(_SPELLINGS.get(written, written))
    if label is None:
        advice = form.hint or f"Write {', '.join(labels[:-1])} or {labels[-1]}."
        raise row.error(f"`label` is {row.text('label')!r}. {advice}")
    name = row.text("id") or f"{'pair' if form.is_pair else 'reply'}-{digest(*texts.values())[:10]}"
    return Example(name, texts, label, row.text("kind") or "all", row.text(form.group))


def _options(row: Row) -> str:
    listed = parsed_cell(row.cells.get("options"))
    options = listed if isinstance(listed, list) else re.split(r"[\n|]", row.text("options"))
    options = [" ".join(as_text(option).split()) for option in options if as_text(option)]
    if not 2 <= len(options) <= len(ascii_uppercase):
        raise row.error("`options` must hold 2 to 26 options: a list, or text with | between them.")
    lines = []
    for letter, option in zip(ascii_uppercase, options, strict=False):
        bare = re.sub(rf"^(?:\({letter}\)|{letter}[.):]) ", "", option)
        lines.append(f"({letter}) {bare}")
    return "\n".join(lines)
