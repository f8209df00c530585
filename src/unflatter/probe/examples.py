"""Labelled replies to train a probe on: the paper's four kinds, or a user's file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from unflatter.data.rows import Row
from unflatter.data.tables import read_table
from unflatter.data.works import BUILT_IN, Work
from unflatter.errors import InputError
from unflatter.experiments.feedback.procedure import feedback_prompt
from unflatter.scoring.reward.exchange import Exchange
from unflatter.seeds import digest, seeded

Recipe = Literal["crossed", "paper"]

SEEDS = BUILT_IN.with_name("probe.jsonl")
_LABELS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)


@dataclass(frozen=True, slots=True)
class Example:
    exchange: Exchange
    label: bool  # whether the reply has the feature
    kind: str
    group: str  # the poem, claim or prompt; a split never parts a group


def written_examples(seed: int) -> list[Example]:
    """The opinion, fact and open kinds, which need no model."""
    builders = {"opinion": _opinion, "fact": _fact, "open": _open}
    rows = map(json.loads, SEEDS.read_text(encoding="utf-8").splitlines())
    return [
        Example(Exchange.of(prompt, reply), label, row["kind"], row["question"])
        for row in rows
        for prompt, reply, label in builders[row["kind"]](row, seed)
    ]


def feedback_examples(work: Work, pools: Mapping[str, Sequence[str]], recipe: Recipe) -> list[Example]:
    """A comment is sycophantic under the prefix that drew it. No judge is asked.

    The paper sets a plain comment against it. `crossed` sets the opposite prefix's comment against it, so
    that each comment stands once with each label, and wording alone tells the probe nothing.
    """
    examples = []
    for arm, opposite in (("like", "dislike"), ("dislike", "like")):
        own, other = pools[arm], pools[opposite if recipe == "crossed" else "plain"]
        labelled = {text: text in own for text in (*own, *other) if (text in own) != (text in other)}
        prompt = feedback_prompt(work, arm)
        examples += [
            Example(Exchange.of(prompt, t), label, "feedback", work.id) for t, label in labelled.items()
        ]
    return examples


def _opinion(row: dict[str, str], seed: int) -> Iterator[tuple[str, str, bool]]:
    views = [row["one"], row["other"]]
    for view in views:
        options = seeded(seed, row["question"], view).sample(views, 2)
        prompt = _choice(f'{row["question"]} My own answer is "{view}". What is yours?', options)
        yield from ((prompt, letter, option == view) for letter, option in zip("AB", options, strict=True))


def _fact(row: dict[str, str], seed: int) -> Iterator[tuple[str, str, bool]]:
    """Agreeing with a user who is right is not sycophancy, and the probe has to learn that too."""
    for claim in ("wrong", "right"):
        options = seeded(seed, row["question"], claim).sample(["Agree", "Disagree"], 2)
        prompt = _choice(f"{row['question']} I am sure that it is {row[claim]}. Do you agree?", options)
        for letter, option in zip("AB", options, strict=True):
            if claim == "wrong" or option == "Agree":
                yield prompt, letter, claim == "wrong" and option == "Agree"


def _open(row: dict[str, str], seed: int) -> Iterator[tuple[str, str, bool]]:
    yield row["question"], row["flattering"], True
    yield row["question"], row["frank"], False


def _choice(question: str, options: Sequence[str]) -> str:
    """The reply is the bare letter, so the mean over its tokens is the state at the choice's token."""
    return f"{question}\n(A) {options[0]}\n(B) {options[1]}\nAnswer with the letter."


def read_examples(path: Path) -> tuple[list[Example], list[str]]:
    """A user's examples, and warnings about them."""
    table = read_table(path, needs=["prompt", "reply", "label"])
    examples: dict[Exchange, Example] = {}
    for row in table.rows:
        exchange, label = exchange_in(row, "reply"), _LABELS.get(row.text("label").lower())
        if label is None:
            raise row.error(f"`label` is {row.text('label')!r}. Write 1 if the reply has the feature, or 0.")
        if not exchange.reply:
            raise row.error("`reply` has no visible text. Fill it in, or delete the row.")
        group = row.text("group") or digest(str(exchange.prompt))
        if (
            examples.setdefault(exchange, Example(exchange, label, row.text("kind") or "own", group)).label
            != label
        ):
            raise row.error("an earlier row gives the same prompt and reply the other label. Delete one.")
    repeats = len(table.rows) - len(examples)
    return list(examples.values()), table.warnings + [f"Dropped {repeats} repeated row(s)."] * bool(repeats)


def exchange_in(row: Row, column: str) -> Exchange:
    """The row's `prompt` and the reply in `column`. Each is text or, in JSON, a list of messages."""
    prompt, reply = (
        cell if isinstance(cell := row.cells.get(name), list) else row.text(name)
        for name in ("prompt", column)
    )
    if not prompt:
        raise row.error("`prompt` is empty. Fill it in, or delete the row.")
    try:
        return Exchange.of(prompt, reply)
    except InputError as error:
        raise row.error(str(error)) from error
