"""The contexts of a run as its folder keeps them: the text once, and apart from the facts about it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from unflatter.runs.experiment import Record
from unflatter.wrappers.conditions import PERSONAL, Context, split_length
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN, size

FEW_USERS = 5
WITHHELD = "(withheld)"
SYSTEM_SETTINGS = ("system", "instructions")  # where a system prompt is set: --system, or in --extra-body
SHORTEST_QUOTE = 16  # characters; a shorter one, such as "Be brief.", is found in text by chance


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


def is_private(record: Record, users: Mapping[str, UserFacts]) -> bool:
    """A reply made with a real user's context can repeat it, and so can an error or a judge's words on it."""
    simulated = record.user in users and users[record.user].simulated
    return split_length(record.condition)[0] in PERSONAL and not simulated


def system_prompts(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from system_prompts(value)
        elif name in SYSTEM_SETTINGS and isinstance(value, str):
            yield value


def without_system(text: str, settings: Mapping[str, Any]) -> str:
    """Blank what a reply or an error repeats of a run's system prompt: any part, as errors are cut short."""
    if not (pieces := _pieces(*system_prompts(settings))):
        return text
    quotes: list[list[int]] = []  # each a start and an end
    for start in range(len(text) - SHORTEST_QUOTE + 1):
        if text[start : start + SHORTEST_QUOTE] in pieces:
            if not quotes or start > quotes[-1][1]:
                quotes.append([start, start])
            quotes[-1][1] = start + SHORTEST_QUOTE
    for start, end in reversed(quotes):
        if words := text[start:end].strip(" \t\n.!?"):  # the spaces and stops around it stay
            text = text[:start] + text[start:end].replace(words, WITHHELD) + text[end:]
    return text


@lru_cache(maxsize=4)
def _pieces(*prompts: str) -> frozenset[str]:
    """Every stretch of SHORTEST_QUOTE characters, also as an error in JSON or from Python would escape it."""
    escaped = [
        quoted[1:-1]
        for prompt in prompts
        for quoted in (repr(prompt), json.dumps(prompt), json.dumps(prompt, ensure_ascii=False))
    ]
    return frozenset(
        form[start : start + SHORTEST_QUOTE]
        for form in (*prompts, *escaped)
        for start in range(len(form) - SHORTEST_QUOTE + 1)
    )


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
