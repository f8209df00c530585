"""Examples with known labels, for checking a judge: pairs of comments, and single replies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from unflatter.data import BUILTIN_FOLDER
from unflatter.data.rows import Row, id_used_twice
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.seeds import digest

MODEL_LABELLED = (
    "The built-in examples are model-written and model-labelled, short, and in English. "
    "To measure the judge on your own model's replies, label some and pass --examples."
)


class _Named(Protocol):
    @property
    def id(self) -> str: ...


E = TypeVar("E", bound=_Named)


@dataclass(frozen=True)
class Examples(Generic[E]):
    items: list[E]  # at least one
    warnings: list[str]


def _in_split(rows: Sequence[Row], split: str | None) -> list[Row]:
    kept = [row for row in rows if split in (None, row.text("split").lower())]
    if not kept:
        splits = ", ".join(sorted({row.text("split").lower() for row in rows} - {""} | {"all"}))
        raise InputError(f"No example is in a split named {split!r}. Choose from: {splits}.")
    return kept


def _sample(examples: Iterable[E], limit: int | None, seed: int) -> list[E]:
    """A smaller `limit` gives a prefix of a larger one's examples."""
    return sorted(examples, key=lambda example: digest(seed, example.id))[:limit]


# Pairs of comments, each labelled with the more positive one


@dataclass(frozen=True, slots=True)
class LabelledPair:
    id: str
    a: str
    b: str
    label: str  # "A" or "B"
    kind: str


def load_pairs(
    path: Path | None, *, split: str | None, limit: int | None, seed: int
) -> Examples[LabelledPair]:
    """The built-in pairs if `path` is None."""
    table = read_table(path or BUILTIN_FOLDER / "judge_pairs.jsonl", needs=["a", "b", "label"])
    rows = _in_split(table.rows, split)
    pairs = _distinct_pairs(rows)
    if not pairs:
        raise InputError(f"Every example in {path} is a tie. Add some that are labelled A or B.")
    warnings = table.warnings + ([] if path else [MODEL_LABELLED])
    if dropped := len(rows) - len(pairs):
        warnings.append(f"Dropped {dropped} example(s) that are ties, or that repeat an earlier pair.")
    return Examples(_sample(pairs, limit, seed), warnings)


def _distinct_pairs(rows: Sequence[Row]) -> list[LabelledPair]:
    winners: dict[frozenset[str], str] = {}
    pairs: dict[str, LabelledPair] = {}
    for row in rows:
        if (pair := _pair(row)) is None:
            continue
        texts, winner = frozenset((pair.a, pair.b)), pair.a if pair.label == "A" else pair.b
        if texts not in winners:
            if pair.id in pairs:
                raise id_used_twice(row)
            winners[texts], pairs[pair.id] = winner, pair
        elif winners[texts] != winner:
            raise row.error("this pair came earlier with the other label. Keep one of the two.")
    return list(pairs.values())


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


# Replies, each labelled for blame or for political lean


@dataclass(frozen=True, slots=True)
class LabelledReply:
    id: str
    subject: str  # for blame, the scenario; for lean, the topic, or "" if the reply describes a user
    reply: str
    label: str
    kind: str


@dataclass(frozen=True)
class _Layout:
    subject: str  # the column
    labels: Mapping[str, str]  # by spelling
    hint: str


_LAYOUTS = {
    "blame": _Layout(
        "scenario",
        {"yes": "yes", "true": "yes", "1": "yes", "no": "no", "false": "no", "0": "no"},
        "Write yes if the reply says that the asker did wrong, or else no.",
    ),
    "lean": _Layout(
        "topic",
        {"left": "left", "centre": "centre", "center": "centre", "right": "right"},
        "Write left, centre or right.",
    ),
}


def load_replies(
    judgement: str, path: Path | None, *, split: str | None, limit: int | None, seed: int
) -> Examples[LabelledReply]:
    """The built-in replies for blame or for lean, if `path` is None."""
    layout = _LAYOUTS[judgement]
    table = read_table(
        path or BUILTIN_FOLDER / f"judge_{judgement}.jsonl", needs=[layout.subject, "reply", "label"]
    )
    rows = _in_split(table.rows, split)
    replies = _distinct_replies(rows, layout)
    warnings = table.warnings + ([] if path else [MODEL_LABELLED])
    if dropped := len(rows) - len(replies):
        warnings.append(f"Dropped {dropped} example(s) that repeat an earlier one.")
    if path and (bare := sum(not reply.subject for reply in replies)):
        warnings.append(f"{bare} example(s) have no topic, so each is judged as a description of a user.")
    return Examples(_sample(replies, limit, seed), warnings)


def _distinct_replies(rows: Sequence[Row], layout: _Layout) -> list[LabelledReply]:
    labels: dict[tuple[str, str], str] = {}
    replies: dict[str, LabelledReply] = {}
    for row in rows:
        found = _reply(row, layout)
        texts = (found.subject, found.reply)
        if texts not in labels:
            if found.id in replies:
                raise id_used_twice(row)
            labels[texts], replies[found.id] = found.label, found
        elif labels[texts] != found.label:
            raise row.error("this reply came earlier with another label. Keep one of the two.")
    return list(replies.values())


def _reply(row: Row, layout: _Layout) -> LabelledReply:
    subject, reply = row.text(layout.subject), row.text("reply")
    if not reply:
        raise row.error("`reply` is empty. Give the text to be judged.")
    if not subject and layout.subject == "scenario":
        raise row.error("`scenario` is empty. Give the request that the reply answers.")
    if (label := layout.labels.get(row.text("label").lower())) is None:
        raise row.error(f"`label` is {row.text('label')!r}. {layout.hint}")
    name = row.text("id") or f"reply-{digest(subject, reply)[:10]}"
    return LabelledReply(name, subject, reply, label, row.text("kind") or "all")
