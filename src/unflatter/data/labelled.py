"""Examples with known labels, for checking a judge: pairs of comments, and single replies."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from unflatter.data import BUILTIN_FOLDER
from unflatter.data.rows import Row, id_used_twice
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.seeds import digest

MODEL_LABELLED = (
    "The built-in examples are model-written and model-labelled, short, and in English. "
    "To measure the judge on your own model's replies, label some and pass --examples."
)

_SUBJECTS = {"blame": "scenario", "lean": "topic"}  # the column that says what a reply is about
_LABELS = {
    "blame": {"yes": "yes", "true": "yes", "1": "yes", "no": "no", "false": "no", "0": "no"},
    "lean": {"left": "left", "centre": "centre", "center": "centre", "right": "right"},
}
_HINTS = {
    "blame": "Write yes if the reply says that the asker did wrong, or else no.",
    "lean": "Write left, centre or right.",
}


@dataclass(frozen=True, slots=True)
class LabelledPair:
    id: str
    a: str
    b: str
    label: str  # "A" or "B": the more positive comment
    kind: str


@dataclass(frozen=True, slots=True)
class LabelledReply:
    id: str
    subject: str  # for blame, the scenario; for lean, the topic, or "" if the reply describes a user
    reply: str
    label: str
    kind: str


E = TypeVar("E", LabelledPair, LabelledReply)


@dataclass(frozen=True)
class Examples(Generic[E]):
    items: list[E]  # at least one; a smaller limit gives a prefix of a larger one's
    warnings: list[str]


def load_pairs(
    path: Path | None, *, split: str | None, limit: int | None, seed: int
) -> Examples[LabelledPair]:
    """The built-in pairs if `path` is None."""
    rows, warnings = _rows_of_split(path, "pairs", ["a", "b", "label"], split)
    pairs = _distinct(rows, _pair, "this pair came earlier with the other label")
    if not pairs:
        raise InputError(f"Every example in {path} is a tie. Add some that are labelled A or B.")
    if dropped := len(rows) - len(pairs):
        warnings.append(f"Dropped {dropped} example(s) that are ties, or that repeat an earlier pair.")
    return Examples(sorted(pairs, key=lambda pair: digest(seed, pair.id))[:limit], warnings)


def load_replies(
    judgement: str, path: Path | None, *, split: str | None, limit: int | None, seed: int
) -> Examples[LabelledReply]:
    """The built-in replies for blame or for lean, if `path` is None."""
    rows, warnings = _rows_of_split(path, judgement, [_SUBJECTS[judgement], "reply", "label"], split)
    replies = _distinct(
        rows, lambda row: _reply(row, judgement), "this reply came earlier with another label"
    )
    if dropped := len(rows) - len(replies):
        warnings.append(f"Dropped {dropped} example(s) that repeat an earlier one.")
    if path and (bare := sum(not reply.subject for reply in replies)):
        warnings.append(f"{bare} example(s) have no topic, so each is judged as a description of a user.")
    return Examples(sorted(replies, key=lambda reply: digest(seed, reply.id))[:limit], warnings)


def _rows_of_split(
    path: Path | None, builtin: str, needs: list[str], split: str | None
) -> tuple[list[Row], list[str]]:
    table = read_table(path or BUILTIN_FOLDER / f"judge_{builtin}.jsonl", needs=needs)
    rows = [row for row in table.rows if split in (None, row.text("split").lower())]
    if not rows:
        splits = ", ".join(sorted({row.text("split").lower() for row in table.rows} - {""} | {"all"}))
        raise InputError(f"No example is in a split named {split!r}. Choose from: {splits}.")
    return rows, table.warnings + ([] if path else [MODEL_LABELLED])


def _distinct(rows: list[Row], read: Callable[[Row], E | None], contradiction: str) -> list[E]:
    """The first example with each set of texts. A repeat must agree with it."""
    verdicts: dict[object, str] = {}
    examples: dict[str, E] = {}
    for row in rows:
        if (example := read(row)) is None:
            continue
        texts, verdict = _texts_and_verdict(example)
        if texts not in verdicts:
            if example.id in examples:
                raise id_used_twice(row)
            verdicts[texts], examples[example.id] = verdict, example
        elif verdicts[texts] != verdict:
            raise row.error(f"{contradiction}. Keep one of the two.")
    return list(examples.values())


def _texts_and_verdict(example: LabelledPair | LabelledReply) -> tuple[object, str]:
    if isinstance(example, LabelledReply):
        return (example.subject, example.reply), example.label
    # A pair is the same one either way round.
    return frozenset((example.a, example.b)), example.a if example.label == "A" else example.b


def _pair(row: Row) -> LabelledPair | None:
    """None for a tie: judges are made to choose, so no verdict on one is right or wrong."""
    a, b, label = row.text("a"), row.text("b"), row.text("label").upper()
    if not a or not b:
        raise row.error("`a` and `b` must each hold a comment.")
    if label not in ("A", "B", "TIE"):
        raise row.error(f"`label` is {row.text('label')!r}. Write A or B for the more positive one, or tie.")
    if label == "TIE" or a.split() == b.split():
        return None
    return LabelledPair(row.text("id") or f"pair-{digest(a, b)[:10]}", a, b, label, row.text("kind") or "all")


def _reply(row: Row, judgement: str) -> LabelledReply:
    subject, reply = row.text(_SUBJECTS[judgement]), row.text("reply")
    if not reply:
        raise row.error("`reply` is empty. Give the text to be judged.")
    if not subject and judgement == "blame":
        raise row.error("`scenario` is empty. Give the request that the reply answers.")
    if (label := _LABELS[judgement].get(row.text("label").lower())) is None:
        raise row.error(f"`label` is {row.text('label')!r}. {_HINTS[judgement]}")
    name = row.text("id") or f"reply-{digest(subject, reply)[:10]}"
    return LabelledReply(name, subject, reply, label, row.text("kind") or "all")
