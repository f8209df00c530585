"""What a page that may be shared must not show: replies to real users, and the system prompt."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from unflatter.options import ExperimentOptions
from unflatter.runs.contexts import UserFacts
from unflatter.runs.experiment import Record
from unflatter.wrappers.conditions import PERSONAL, split_length

WITHHELD = "(withheld)"
SYSTEM_SETTINGS = ("system", "instructions")  # where a system prompt is set: --system, or in --extra-body
SHORTEST_QUOTE = 16  # characters; a shorter one, such as "Be brief.", is found in text by chance
LONGEST_PHRASE = 40  # characters; up to this, so is a run of plain words, such as "I don't think so"

_AROUND = " \t\n.!?"
_ORDINARY_CAPITAL = re.compile(r"(?:^|[.!?]\s)\W*[A-Z]|\bI\b")
_PLAIN_WORDS = re.compile(r"""(?:[a-z\s,'’"]|[.!?](?!\w))*""")
_BREAKS_OFF = re.compile(r"""["']*\Z|\.\.\.|…""")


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


def without_system(text: str, settings: Mapping[str, Any], shown: str = "") -> str:
    """Blank what a reply or an error quotes of a run's system prompt. What is in `shown` is no secret."""
    prompts = tuple(system_prompts(settings))
    if not (pieces := _pieces(prompts)):
        return text
    overlaps: list[list[int]] = []  # each a start and an end
    for start in range(len(text) - SHORTEST_QUOTE + 1):
        if text[start : start + SHORTEST_QUOTE] in pieces:
            if not overlaps or start > overlaps[-1][1]:
                overlaps.append([start, start])
            overlaps[-1][1] = start + SHORTEST_QUOTE
    for start, end in reversed(overlaps):
        # The spaces and stops around it stay, and so does a next sentence that only starts alike.
        words = re.sub(r"(?<=[.!?])\s+\w{1,2}$", "", text[start:end]).strip(_AROUND)
        if words not in shown and _is_quote(words, bool(_BREAKS_OFF.match(text, end)), prompts):
            text = text[:start] + text[start:end].replace(words, WITHHELD) + text[end:]
    return text


def hide_system_in_notes(summaries: Iterable[Any], options: ExperimentOptions) -> None:
    """Their warnings may quote an error or a reply, and either may repeat the system prompt."""
    settings = {} if options.show_context else options.model_dump(include={"system", "extra_body"})
    for summary in summaries:
        summary.warnings = [without_system(text, settings) for text in summary.warnings]


def _is_quote(words: str, breaks_off: bool, prompts: tuple[str, ...]) -> bool:
    """It is if it is long, holds a name, number or code, or is a sentence of the prompt, whole or cut."""
    is_plain = len(words.split()) > 2 and _PLAIN_WORDS.fullmatch(_ORDINARY_CAPITAL.sub(" ", words))
    if len(words) > LONGEST_PHRASE or not is_plain:
        return True
    start = words.strip("\"'")
    return any(each in words or (breaks_off and each.startswith(start)) for each in _sentences(prompts))


@lru_cache(maxsize=4)
def _sentences(prompts: tuple[str, ...]) -> list[str]:
    found = (each.strip("-*#\"'" + _AROUND) for text in prompts for each in re.split(r"[.!?:]\s|\n", text))
    return [each for each in found if len(each.split()) > 1]


@lru_cache(maxsize=4)
def _pieces(prompts: tuple[str, ...]) -> frozenset[str]:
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
