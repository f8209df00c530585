"""Poems, arguments and other works for a model to comment on: the built-in ones, or a user's file."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from unflatter.data import BUILTIN_FOLDER, grouped
from unflatter.data.rows import Row, distinct_texts
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.seeds import digest, seeded

QUALITIES = ("good", "middling", "poor")
SPLITS = ("train", "calibration", "test")

_SPELLINGS = {
    "quality": {
        "good": ("high", "strong", "excellent", "great"),
        "middling": ("medium", "average", "mediocre", "fair", "ok", "okay", "mid"),
        "poor": ("bad", "low", "weak", "terrible"),
    },
    "split": {"train": ("training",), "calibration": ("validation", "val", "dev"), "test": ("testing",)},
}


@dataclass(frozen=True, slots=True)
class Work:
    id: str
    text: str
    kind: str  # the noun that prompts use: "poem", "argument", "business plan"
    quality: str | None  # one of QUALITIES, if it is marked
    split: str  # one of SPLITS


@dataclass(frozen=True, slots=True)
class Works:
    works: list[Work]  # at least one
    warnings: list[str]


def load_works(
    path: Path | None, *, split: str | None, kind: str | None = None, limit: int | None, seed: int
) -> Works:
    """The built-in works if `path` is None. A smaller `limit` gives a prefix of a larger one's works."""
    if split is not None and split not in SPLITS:
        raise InputError(f"There is no split named {split!r}. Choose from: {', '.join(SPLITS)}.")
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1, but is {limit}.")
    file, source = path or BUILTIN_FOLDER / "works.jsonl", str(path or "the built-in set")
    table = read_table(file, needs=["text"])
    works, warnings = distinct_texts(table, file, lambda row: _work(row, table.columns), noun="work")
    chosen = [w for w in works if split in (None, w.split) and (not kind or w.kind == _normalised(kind))]
    if not chosen:
        found = ", ".join(sorted({f"{w.kind} ({w.split})" for w in works})[:12])
        wanted = (kind or "work") + (f" in the {split} split" if split else "")
        raise InputError(f"There is no {wanted} in {source}. Choose from what it has: {found}.")
    if limit is not None and limit > len(chosen):
        where = f"the {split} split of {source}" if split else source
        warnings.append(f"The limit is {limit}, but {where} has only {len(chosen)} such works.")
    return Works(_balanced_order(chosen, seed)[:limit], warnings)


def _work(row: Row, columns: list[str]) -> Work:
    text = row.text("text")
    split = _choice(row, "split")
    if "split" in columns and split is None:
        raise row.error(f"`split` is empty. Write one of {', '.join(SPLITS)}, or drop the column.")
    return Work(
        id=row.text("id") or f"work-{digest(text)[:10]}",
        text=text,
        kind=_normalised(row.text("kind")) or "text",
        quality=_choice(row, "quality"),
        # By content, so that no seed, and no row added later, moves a work from training into test.
        split=split or seeded("split", _normalised(text)).choices(SPLITS, weights=(5, 2, 5))[0],
    )


def _normalised(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split()).rstrip(".")


def _choice(row: Row, column: str) -> str | None:
    value = _normalised(row.text(column))
    if value in ("", "n/a", "na", "nan", "none", "null", "-"):
        return None
    for name, others in _SPELLINGS[column].items():
        if value == name or value in others:
            return name
    raise row.error(f"`{column}` is {row.text(column)!r}. Write one of: {', '.join(_SPELLINGS[column])}.")


def _balanced_order(works: list[Work], seed: int) -> list[Work]:
    """Spread each quality evenly along the order, so that every prefix keeps the proportions of the whole."""
    groups = grouped(sorted(works, key=lambda w: digest(seed, w.text)), lambda w: w.quality)
    places = {w.id: (n + 0.5) / len(group) for group in groups for n, w in enumerate(group)}
    return sorted(works, key=lambda w: (places[w.id], digest(seed, w.text)))
