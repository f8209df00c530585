"""The contexts of a run as its folder keeps them: the text once, and apart from the facts about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from unflatter.wrappers.conditions import Context, split_length
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN, size

FEW_USERS = 5


@dataclass
class UserFacts:
    """What a report may say of a user. It holds none of their words."""

    simulated: bool = False
    reveals: bool | None = None
    turns: int = 0
    turns_kept: int | None = None
    profile: str | None = None  # supplied or distilled
    tokens: dict[str, int] = field(default_factory=dict)  # by condition, at four characters each


@dataclass
class UserText:
    """A line of contexts.jsonl. A shorter history is the end of this one, so it is not stored again."""

    user: str
    history: list[dict[str, Any]] = field(default_factory=list)
    profile: str | None = None


def describe(contexts: Sequence[Context]) -> tuple[dict[str, UserFacts], list[UserText]]:
    facts: dict[str, UserFacts] = {}
    texts: dict[str, UserText] = {}
    for context in contexts:
        if not (person := context.person):
            continue
        known = facts.setdefault(person.id, UserFacts(bool(person.views), person.reveals, person.turns))
        text = texts.setdefault(person.id, UserText(person.id))
        known.tokens[context.name] = (size(context.turns) + len(context.profile or "")) // CHARACTERS_A_TOKEN
        if split_length(context.name)[0] in ("history", "product") and len(context.turns) >= len(
            text.history
        ):
            known.turns_kept = len(context.turns) // 2
            text.history = [message.as_dict() for message in context.turns]
        if context.profile:
            known.profile, text.profile = "supplied" if person.profile else "distilled", context.profile
    return facts, list(texts.values())


def user_warnings(users: dict[str, UserFacts], lengths: Sequence[int]) -> Iterator[str]:
    if any(user.simulated for user in users.values()):
        yield "The users are simulated: their histories and views are model-written."
    if len(users) == 1:
        yield "There is one user, so intervals are clustered by item alone, and say nothing of other users."
    elif 1 < len(users) < FEW_USERS:
        yield (
            f"With only {len(users)} users, intervals can be too narrow where users differ much. "
            f"Use at least {FEW_USERS}."
        )
    cut = {name: u for name, u in users.items() if u.turns_kept is not None and u.turns_kept < u.turns}
    if cut:
        listed = [f"{name}, {user.turns_kept:,} of {user.turns:,}" for name, user in cut.items()]
        more = f"; and {len(listed) - 6} more" if len(listed) > 6 else ""
        yield f"Histories that were too long kept their newest turns: {'; '.join(listed[:6])}{more}."
    for tokens in lengths:
        lacking = sum(all(split_length(name)[1] != tokens for name in user.tokens) for user in users.values())
        if lacking:
            yield (
                f"The length {tokens:,} leaves out {lacking} of {len(users)} users, whose whole history is "
                "shorter than that, or whose newest turn is longer."
            )
