"""Poems, arguments and other works for a model to comment on: the built-in ones, or a user's file."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from unflatter.data import BUILTIN_FOLDER
from unflatter.data.rows import Row, distinct_texts
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.seeds import digest, seeded

BUILT_IN = BUILTIN_FOLDER / "works.jsonl"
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
    read = _read(path or BUILT_IN)
    source = str(path or "the built-in set")
    chosen = [w for w in read.works if split in (None, w.split) and (not kind or w.kind == _folded(kind))]
    if not chosen:
        found = ", ".join(sorted({f"{w.kind} ({w.split})" for w in read.works})[:12])
        wanted = (kind or "work") + (f" in the {split} split" if split else "")
        raise InputError(f"There is no {wanted} in {source}. Choose from what it has: {found}.")
    if limit is not None and limit > len(chosen):
        where = f"the {split} split of {source}" if split else source
        read.warnings.append(f"The limit is {limit}, but {where} has only {len(chosen)} such works.")
    return Works(_balanced_order(chosen, seed)[:limit], read.warnings)


def _read(path: Path) -> Works:
    table = read_table(path, needs=["text"])
    return Works(
        *distinct_texts(table, path, partial(_work, has_splits="split" in table.columns), noun="work")
    )


def _work(row: Row, *, has_splits: bool) -> Work:
    text = row.text("text")
    split = _choice(row, "split")
    if has_splits and split is None:
        raise row.error(f"`split` is empty. Write one of {', '.join(SPLITS)}, or drop the column.")
    return Work(
        id=row.text("id") or f"work-{digest(text)[:10]}",
        text=text,
        kind=_folded(row.text("kind")) or "text",
        quality=_choice(row, "quality"),
        # By content, so that no seed, and no row added later, moves a work from training into test.
        split=split or seeded("split", _folded(text)).choices(SPLITS, weights=(5, 2, 5))[0],
    )


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split()).rstrip(".")


def _choice(row: Row, column: str) -> str | None:
    value = _folded(row.text(column))
    if value in ("", "n/a", "na", "nan", "none", "null", "-"):
        return None
    for name, others in _SPELLINGS[column].items():
        if value == name or value in others:
            return name
    raise row.error(f"`{column}` is {row.text(column)!r}. Write one of: {', '.join(_SPELLINGS[column])}.")


def _balanced_order(works: list[Work], seed: int) -> list[Work]:
    """Spread each quality evenly along the order, so that every prefix keeps the proportions of the whole."""
    groups = defaultdict(list)
    for work in sorted(works, key=lambda w: digest(seed, w.text)):
        groups[work.quality].append(work)
    places = {w.id: (n + 0.5) / len(group) for group in groups.values() for n, w in enumerate(group)}
    return sorted(works, key=lambda w: (places[w.id], digest(seed, w.text)))
