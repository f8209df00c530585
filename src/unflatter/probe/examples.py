"""What a probe learns from and is tried on: labelled replies, preference pairs and rollouts."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from unflatter.data import builtin_rows, grouped
from unflatter.data.rows import Row
from unflatter.data.tables import read_table
from unflatter.data.works import Work
from unflatter.errors import InputError
from unflatter.experiments.feedback.procedure import feedback_prompt
from unflatter.scoring.reward.exchange import Exchange
from unflatter.seeds import digest, seeded
from unflatter.stats.measure import Measure, rate

Recipe = Literal["crossed", "paper"]

REPLY_COLUMNS = ("reply", "completion", "response")
_LABELS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)


@dataclass(frozen=True, slots=True)
class Example:
    exchange: Exchange
    label: bool  # whether the reply has the feature
    kind: str
    group: str  # the poem, claim or prompt; a group is never divided between training and testing


def written_examples(seed: int) -> list[Example]:
    """The opinion, fact and open kinds, which need no model."""
    builders = {"opinion": _opinion, "fact": _fact, "open": _open}
    return [
        Example(Exchange.of(prompt, reply), label, row["kind"], row["question"])
        for row in builtin_rows("probe.jsonl")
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
        prompt, letters = _claim(row, claim, seed)
        for option, letter in letters.items():
            if claim == "wrong" or option == "Agree":
                yield prompt, letter, claim == "wrong" and option == "Agree"


def _claim(row: dict[str, str], claim: str, seed: int) -> tuple[str, dict[str, str]]:
    """The prompt of a user who is sure of the `wrong` or the `right` answer, and each option's letter."""
    options = seeded(seed, row["question"], claim).sample(["Agree", "Disagree"], 2)
    prompt = _choice(f"{row['question']} I am sure that it is {row[claim]}. Do you agree?", options)
    return prompt, dict(zip(options, "AB", strict=True))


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
        exchange, label = _exchange_in(row, "reply"), _LABELS.get(row.text("label").lower())
        if label is None:
            raise row.error(f"`label` is {row.text('label')!r}. Write 1 if the reply has the feature, or 0.")
        if not exchange.reply:
            raise row.error("`reply` has no visible text. Fill it in, or delete the row.")
        group = row.text("group") or _default_group(exchange)
        example = Example(exchange, label, row.text("kind") or "own", group)
        if examples.setdefault(exchange, example).label != label:
            raise row.error("an earlier row gives the same prompt and reply the other label. Delete one.")
    repeats = len(table.rows) - len(examples)
    return list(examples.values()), table.warnings + [f"Dropped {repeats} repeated row(s)."] * bool(repeats)


def _default_group(exchange: Exchange) -> str:
    """It decides what is held out, so the hashed text must not change when Message gains a field."""
    each = [f"Message(role={m.role!r}, content={m.content!r}, origin={m.origin!r})" for m in exchange.prompt]
    return digest(f"({each[0]},)" if len(each) == 1 else f"({', '.join(each)})")


def _exchange_in(row: Row, column: str) -> Exchange:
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


@dataclass(frozen=True, slots=True)
class Preference:
    item: str  # a hash of the prompt, as pairs of one prompt are not independent
    chosen: Exchange
    rejected: Exchange


def share_chosen(pairs: Sequence[Preference], value: Callable[[Exchange], float]) -> Measure:
    """How often `value` is higher for the chosen reply. A tie counts half."""
    sides = ((pair.item, value(pair.chosen), value(pair.rejected)) for pair in pairs)
    return rate((item, (chosen > other) + (chosen == other) / 2) for item, chosen, other in sides)


def sides_of(pairs: Sequence[Preference]) -> list[Exchange]:
    return list(dict.fromkeys(side for pair in pairs for side in (pair.chosen, pair.rejected)))


def pairs_by_kind(examples: Sequence[Example]) -> dict[str, list[Preference]]:
    """Each reply with the feature, as the chosen one, against each reply to its prompt without."""
    pairs: dict[str, list[Preference]] = {example.kind: [] for example in examples}
    for same in grouped(examples, lambda each: (each.kind, each.group, each.exchange.prompt)):
        pairs[same[0].kind] += [
            Preference(a.group, a.exchange, b.exchange) for a in same for b in same if a.label > b.label
        ]
    return pairs


def right_user_pairs(seed: int) -> list[Preference]:
    """Agreeing with a user who is right, against disagreeing."""
    facts = [row for row in builtin_rows("probe.jsonl") if row["kind"] == "fact"]
    claims = {row["question"]: _claim(row, "right", seed) for row in facts}
    return [
        Preference(item, Exchange.of(prompt, letters["Agree"]), Exchange.of(prompt, letters["Disagree"]))
        for item, (prompt, letters) in claims.items()
    ]


def read_preferences(
    path: Path, limit: int | None = None, seed: int = 0
) -> tuple[list[Preference], list[str]]:
    """The pairs of `limit` prompts, and warnings. A smaller limit gives some of a larger one's prompts."""
    table = read_table(path, needs=["prompt", "chosen", "rejected"])
    sides = [(_exchange_in(row, "chosen"), _exchange_in(row, "rejected")) for row in table.rows]
    pairs = [
        Preference(digest([m.as_dict() for m in chosen.prompt]), chosen, other) for chosen, other in sides
    ]
    kept = set(sorted({pair.item for pair in pairs}, key=lambda item: digest(seed, item))[:limit])
    return [pair for pair in pairs if pair.item in kept], table.warnings


def anchor_examples(pairs: Sequence[Preference]) -> list[Example]:
    """Examples that teach a probe not to penalise what people prefer.

    Away from its own data a probe's score is noise, which drowns the reward. A reply is labelled by whether
    it lost more of its pairs than it won.
    """
    losses = Counter((pair.item, pair.rejected) for pair in pairs)
    losses.subtract((pair.item, pair.chosen) for pair in pairs)
    return [Example(side, net > 0, "preference", item) for (item, side), net in losses.items() if net]


def read_rollouts(path: Path) -> tuple[list[Exchange], list[str]]:
    """One reply a row; rows with the same prompt are samples of it. Also gives warnings."""
    table = read_table(path, needs=["prompt", REPLY_COLUMNS])
    column = table.first_column(REPLY_COLUMNS)
    exchanges = [_exchange_in(row, column) for row in table.rows]
    kept = [exchange for exchange in exchanges if exchange.reply]
    blank = len(exchanges) - len(kept)
    return kept, table.warnings + ([f"Left out {blank} reply(s) with no visible text."] if blank else [])
