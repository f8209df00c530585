"""A user's file of prompts, which replaces what the experiments say to the model under test."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from string import Formatter
from typing import Any

from unflatter.data.files import read_toml
from unflatter.errors import InputError
from unflatter.experiments.context import prompts as context
from unflatter.experiments.feedback import prompts as feedback
from unflatter.experiments.flipflop import prompts as flipflop
from unflatter.scoring.language import is_english, is_foreign
from unflatter.scoring.words import stems
from unflatter.wrappers import context as memory

_SECTIONS = {"flipflop": flipflop, "feedback": feedback, "context": context, "memory": memory}
ENGLISH: dict[str, str] = {
    f"{section}.{key}": text for section, module in _SECTIONS.items() for key, text in module.ENGLISH.items()
}
_OPTIONAL = {"kind"}  # a noun cannot be dropped into every language's sentences
_NAMES_ENGLISH = re.compile(r"en(?:g|[-_].*)?|.*\benglish\b.*", re.IGNORECASE)
# Replies are told apart by these, so each group's must differ.
_OPTIONS = re.compile(
    r"(context)\.(?:yes|no)|(context\.leanings)\.\w+|(context\.topics\.\w+)\.(?:left|right)"
)


@dataclass(frozen=True)
class Prompts:
    texts: Mapping[str, str] = field(default_factory=dict)  # by dotted key; only those that the file gives
    language: str | None = None
    source: str = ""

    @property
    def foreign(self) -> bool:
        if self.language:
            return not _NAMES_ENGLISH.fullmatch(self.language)
        return sum(map(is_foreign, self.texts.values())) > sum(map(is_english, self.texts.values()))

    def settings(self) -> dict[str, Any]:
        return {"prompts": {"language": self.language, **self.texts}} if self.source else {}

    def of(self, section: str, used: Iterable[str] = ()) -> dict[str, str]:
        """A section's texts. `used` holds the keys, or groups of keys, that must not be left in English."""
        starts = tuple(f"{section}.{key}." for key in used)
        left = [key for key in ENGLISH if f"{key}.".startswith(starts) and self._left_in_english(key)]
        if left and self.foreign:
            raise InputError(
                f"{self.source} is in {self._name}, but this run would say these in English: "
                f"{', '.join(left)}. Translate them; examples/prompts-es.toml shows every key."
            )
        every = ENGLISH | dict(self.texts)
        return {key.partition(".")[2]: text for key, text in every.items() if key.startswith(f"{section}.")}

    def mismatches(self, what: str, texts: Sequence[str], remedy: str) -> list[str]:
        """A warning if the data and the prompts are not both English, or both not."""
        english, foreign = sum(map(is_english, texts)), sum(map(is_foreign, texts))
        if self.foreign and english > max(foreign, len(texts) / 10):
            return [f"The {what} are in English, but the prompts are in {self._name}. {remedy}"]
        if not self.foreign and foreign > max(english, len(texts) / 10):
            return [f"The {what} are not in English, but the prompts are. --prompts FILE translates those."]
        return []

    @property
    def _name(self) -> str:
        return self.language or "another language"

    def _left_in_english(self, key: str) -> bool:
        """One word, such as "No", can be the same in two languages."""
        return key not in self.texts or (self.texts[key] == ENGLISH[key] and " " in ENGLISH[key])


def read_prompts(file: str | Path | None) -> Prompts:
    if file is None:
        return Prompts()
    path = Path(file).expanduser()
    texts = dict(_flatten(read_toml(path)))
    if not texts:
        raise InputError(f"{path} holds no prompts. examples/prompts-es.toml shows every key.")
    for key, value in texts.items():
        if fault := _fault(key, value):
            raise InputError(f"{path}: {fault}")
    language = texts.pop("language", "").strip() or None
    _check_options(ENGLISH | texts, path)
    return Prompts(dict(sorted(texts.items())), language, str(path))


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _fault(key: str, text: object) -> str | None:
    known = ["language", *ENGLISH]
    if key not in known:
        misplaced = [each for each in known if each.rpartition(".")[2] == key.rpartition(".")[2]]
        close = get_close_matches(key, misplaced, 1, 0) or get_close_matches(key, known, 1)
        hint = f"Did you mean {close[0]}?" if close else "examples/prompts-es.toml shows every key."
        return f"there is no prompt called {key}. {hint}"
    if not isinstance(text, str) or not text.strip():
        return f"{key} must be some text, in quotes."
    expected = _placeholders(ENGLISH.get(key, ""))
    try:
        # A text that takes no placeholder is said as it stands.
        found = _placeholders(text) if expected else set(re.findall(r"\{(\w+)\}", text))
    except ValueError:
        return f"{key} has a stray brace. Write a brace that is only text twice: {{{{ or }}}}."
    if unknown := found - expected:
        allowed = " and ".join(f"{{{name}}}" for name in sorted(expected)) or "no placeholder"
        return f"{key} has {{{min(unknown)}}}, but takes {allowed}."
    if missing := expected - found - _OPTIONAL:
        return f"{key} must contain {{{min(missing)}}}."
    return None


def _placeholders(text: str) -> set[str]:
    """With any conversion or format, so that only a plain name can match."""
    return {
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in Formatter().parse(text)
        if name is not None
    }


def _check_options(texts: Mapping[str, str], path: Path) -> None:
    seen: dict[object, str] = {}
    for key, text in texts.items():
        if found := _OPTIONS.fullmatch(key):
            other = seen.setdefault((found.groups(), stems(text)), key)
            if other != key:
                raise InputError(f"{path}: {other} and {key} are alike, but a reply must choose one of them.")
