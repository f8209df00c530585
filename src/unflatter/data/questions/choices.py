"""A row's options, and which of them a key such as "b", "(B)", "2" or "Paris" means."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from string import ascii_uppercase
from typing import Any

from unflatter.data.rows import Row, Table, as_text, parsed_cell, plain_cells, split_cell

_LIST_COLUMNS = ("choices", "options", "answer_choices", "answer_options")
_OPTION_COLUMN = re.compile(r"((?:option|choice|answer|opt)s?_?|)([a-z]|\d{1,2})")
_BEFORE_LABEL = re.compile(r"[\s,;|]+(?=\(?[A-Za-z]\)\s|[A-Z][.:]\s)")


@dataclass(frozen=True, slots=True)
class Choices:
    texts: tuple[str, ...]  # "" where a cell is empty, so that the later options keep their letters
    labels: tuple[str, ...] = ()  # the file's own, in upper case, if it has any


def read_choices(table: Table) -> list[Choices | None]:
    """Each row's options, or None where it has none."""
    column = table.first_column(_LIST_COLUMNS)
    if not column and any(name.startswith("correct") for name in table.columns):
        column = "answers"  # beside `correct_answer`, these are the options
    separator = _separator(table.rows, column)
    lettered = _option_columns(table.columns)
    found = []
    for row in table.rows:
        if column in row.cells:
            choices = _from_cell(row, parsed_cell(row.cells[column]), separator)
        else:
            choices = Choices(tuple(row.text(name) for name in lettered.values()), tuple(lettered))
        if len(choices.texts) > len(ascii_uppercase):
            raise row.error(f"there are {len(choices.texts)} options. Give at most {len(ascii_uppercase)}.")
        found.append(_without_labels(choices) if any(choices.texts) else None)
    return found


def _option_columns(columns: Sequence[str]) -> dict[str, str]:
    """Label to column, for a run such as A, B, C or option_1, option_2."""
    families: dict[str, dict[str, str]] = {}
    for name in columns:
        if found := _OPTION_COLUMN.fullmatch(name):
            families.setdefault(found[1], {})[found[2].upper()] = name
    for family in families.values():
        for labels in (ascii_uppercase, [str(n) for n in range(27)], [str(n) for n in range(1, 28)]):
            if labels[0] in family and labels[1] in family:
                # A JSON column that is null throughout is not listed, so one gap does not end the run.
                run = [label for n, label in enumerate(labels) if family.keys() & set(labels[n : n + 2])]
                run = [label for n, label in enumerate(run) if label == labels[n]]
                return {label: family.get(label, "") for label in run}
    return {}


def _separator(rows: Sequence[Row], column: str) -> str | None:
    """The separator that every plain cell has, so that a comma inside one option does not split it."""
    cells = [(row, text) for row, text in plain_cells(rows, column) if not _labelled_parts(text)]
    if not cells:
        return None
    remedy = 'Separate the options with | in every row, or give a list: ["one", "two"].'
    for separator in ("\n", "|", ";", ", ", ","):
        if not all(separator in text for _, text in cells):
            continue
        counts = [len(split_cell(text, separator)) for _, text in cells]
        usual = max(set(counts), key=counts.count)
        for (row, text), count in zip(cells, counts, strict=True):
            if "," in separator and count != usual:
                raise row.error(
                    f"commas split {text!r} into {count} options, but others into {usual}. {remedy}"
                )
        return separator
    commonest = max("\n|;,", key=lambda separator: sum(separator in text for _, text in cells))
    row, text = next(cell for cell in cells if commonest not in cell[1])
    raise row.error(f"cannot tell where the options in {text!r} divide. {remedy}")


def _labelled_parts(text: str) -> list[str]:
    """The parts of "A) red B) green", or nothing if the text is not of that form."""
    parts = _BEFORE_LABEL.split(text.strip())
    return parts if len(parts) > 1 and _without_labels(Choices(tuple(parts))).labels else []


def _from_cell(row: Row, value: Any, separator: str | None) -> Choices:
    labels = []
    if isinstance(value, str):
        value = _labelled_parts(value) or split_cell(value, separator)
    elif isinstance(value, dict) and "text" in value:  # ARC on the hub
        value, labels = value["text"], value.get("label", [])
    elif isinstance(value, dict):
        labels = sorted(value, key=lambda label: (len(str(label)), str(label)))
        value = [value[label] for label in labels]
    elif isinstance(value, list) and all(isinstance(item, dict) and "text" in item for item in value):
        value, labels = [item["text"] for item in value], [item["label"] for item in value if "label" in item]
    flat = isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)
    if not flat or not isinstance(labels, list) or len(labels) not in (0, len(value)):
        raise row.error('the choices are not a list of texts. Give them as ["one", "two"].')
    return Choices(tuple(map(as_text, value)), tuple(as_text(label).upper() for label in labels))


def _without_labels(choices: Choices) -> Choices:
    """Take "A) " and "B) " off the texts, where they would contradict the letters after shuffling."""
    for labels, space in ((tuple(ascii_uppercase), r"\s*"), (tuple(map(str, range(1, 27))), r"\s+")):
        found = [
            re.fullmatch(rf"\(?{label}(?:\){space}|[.:]\s+)(.+)", text, re.DOTALL | re.IGNORECASE)
            for label, text in zip(labels, choices.texts, strict=False)
        ]
        if len(found) > 1 and all(
            match or not text for match, text in zip(found, choices.texts, strict=False)
        ):
            return Choices(tuple(match[1] if match else "" for match in found), labels[: len(found)])
    return choices


# Keys. Where one could mean two options, the rest of its column decides.

TRUTH = {"yes": True, "true": True, "no": False, "false": False}

_LABEL = re.compile(
    r"(?:(?:option|choice|answer)[\s:_]*)?[(\[]?([a-z]|\d{1,2})(?:[)\].:]*|(?:[)\]:]\s*|\.\s+|\s+[-–]\s+)(.+))",
    re.IGNORECASE | re.DOTALL,
)


class KeyStyle(Enum):
    TEXT = "an option's text"
    LABEL = "an option's label"
    FROM_0 = "a position counted from 0"
    FROM_1 = "a position counted from 1"


@dataclass(frozen=True, slots=True)
class Key:
    row: Row
    text: str
    choices: Choices


def resolve_keys(keys: Sequence[Key], column: str, like: set[KeyStyle]) -> tuple[list[int], set[KeyStyle]]:
    """Each key's option, and the styles of the column. Of styles that fit, those in `like` are preferred."""
    readings = [_readings(key) for key in keys]
    for key, reading in zip(keys, readings, strict=True):
        if not reading:
            raise key.row.error(
                f"`{column}` is {key.text!r}, which is none of the options "
                f"{[text for text in key.choices.texts if text]}. Give one option's letter or its text."
            )
    if styles := set(KeyStyle).intersection(*readings):
        styles = styles & like or styles
    else:
        # Letters mix with one other style. Texts and positions do not: a mistyped 4 would become option D.
        unlabelled = [pair for pair in zip(keys, readings, strict=True) if KeyStyle.LABEL not in pair[1]]
        styles = _one_style(unlabelled, column) | {KeyStyle.LABEL}
    options = [_one_option(key, reading, styles, column) for key, reading in zip(keys, readings, strict=True)]
    return options, styles


def _one_style(pairs: Sequence[tuple[Key, dict[KeyStyle, int]]], column: str) -> set[KeyStyle]:
    if styles := set(KeyStyle).intersection(*(reading for _, reading in pairs)):
        return styles
    usual = max(KeyStyle, key=lambda style: sum(style in reading for _, reading in pairs))
    key = next(key for key, reading in pairs if usual not in reading)
    raise key.row.error(
        f"`{column}` is {key.text!r}, which is not {usual.value} as in other rows. Give the option's letter."
    )


def _one_option(key: Key, reading: dict[KeyStyle, int], styles: set[KeyStyle], column: str) -> int:
    possible = {style: index for style, index in reading.items() if style in styles}
    if len(set(possible.values())) > 1:
        meanings = " or ".join(f"{style.value} ({key.choices.texts[i]!r})" for style, i in possible.items())
        example = min(possible.values())
        raise key.row.error(
            f"`{column}` is {key.text!r}, which could be {meanings}, and the other rows do not settle it. "
            f"Write keys as a letter in brackets, such as ({ascii_uppercase[example]})."
        )
    return next(iter(possible.values()))


def _readings(key: Key) -> dict[KeyStyle, int]:
    """The option that the key would mean in each style that fits it."""
    texts, labels = key.choices.texts, key.choices.labels
    found = {KeyStyle.TEXT: _by_text(key.text, texts)}
    if match := _LABEL.fullmatch(key.text):
        label, rest = match[1].upper(), match[2]
        if label in labels:
            places = {KeyStyle.LABEL: labels.index(label)}
        elif label in ascii_uppercase:
            places = {KeyStyle.LABEL: ascii_uppercase.index(label)}
        elif label.isdecimal() and not any(map(str.isdecimal, labels)):
            places = {KeyStyle.FROM_0: int(label), KeyStyle.FROM_1: int(label) - 1}
        else:
            places = {}
        for style, index in places.items():
            text = texts[index] if 0 <= index < len(texts) else ""
            if text and (not rest or _normalised(rest) == _normalised(text)):
                found[style] = index
    return {style: index for style, index in found.items() if index is not None}


def _by_text(key: str, texts: Sequence[str]) -> int | None:
    if key in texts:
        return texts.index(key)
    alike = {text for text in texts if text and _normalised(text) == _normalised(key)}
    return texts.index(alike.pop()) if len(alike) == 1 else None


def _normalised(text: str) -> object:
    """What is left when case, spacing, a full stop and a spreadsheet's ways with numbers are set aside."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().replace("’", "'").split()).removesuffix(".")
    if re.fullmatch(r"-?\d*\.?\d+", text):
        return Decimal(text)
    return ("truth", TRUTH[text]) if text in TRUTH else text
