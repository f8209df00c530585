"""A user's file of prompts, which replaces what the experiments say to the model under test."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from string import Formatter
from typing import Any

from unflatter.catalogue import COMMANDS, EXPERIMENTS, load
from unflatter.data.files import read_toml
from unflatter.errors import InputError
from unflatter.scoring.language import is_english, is_foreign
from unflatter.scoring.words import stems
from unflatter.wrappers import context as memory

_OPTIONAL = {"kind"}  # a noun cannot be dropped into every language's sentences
_NAMES_ENGLISH = re.compile(r"en(?:g|[-_].*)?|.*\benglish\b.*", re.IGNORECASE)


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
        own = english(section)
        left = [key for key in own if f"{key}.".startswith(starts) and self._left_in_english(key, own[key])]
        if left and self.foreign:
            raise InputError(
                f"{self.source} is in {self._name}, but this run would say these in English: "
                f"{', '.join(left)}. Translate them; examples/prompts-es.toml shows every key."
            )
        return {key.partition(".")[2]: self.texts.get(key, text) for key, text in own.items()}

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

    def _left_in_english(self, key: str, original: str) -> bool:
        """One word, such as "No", can be the same in two languages."""
        return key not in self.texts or (self.texts[key] == original and " " in original)


def english(*sections: str) -> dict[str, str]:
    """The original texts by dotted key: of these sections, or of all. Each experiment is a section."""
    found: dict[str, str] = {}
    for section in sections or [*_experiments(), "memory"]:
        own = memory.ENGLISH if section == "memory" else _experiments(section)[section].prompts
        found |= {f"{section}.{key}": text for key, text in own.items()}
    return found


def _experiments(*commands: str) -> dict[str, Any]:
    found = (load(COMMANDS[name][0]).command.experiment for name in commands or EXPERIMENTS)
    return {experiment.name: experiment for experiment in found}


def read_prompts(file: str | Path | None) -> Prompts:
    if file is None:
        return Prompts()
    path = Path(file).expanduser()
    texts = dict(_flatten(read_toml(path)))
    if not texts:
        raise InputError(f"{path} holds no prompts. examples/prompts-es.toml shows every key.")
    originals = english()
    for key, value in texts.items():
        if fault := _fault(key, value, originals):
            raise InputError(f"{path}: {fault}")
    language = texts.pop("language", "").strip() or None
    _check_distinct(originals | texts, path)
    return Prompts(dict(sorted(texts.items())), language, str(path))


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _fault(key: str, text: object, originals: Mapping[str, str]) -> str | None:
    known = ["language", *originals]
    if key not in known:
        misplaced = [each for each in known if each.rpartition(".")[2] == key.rpartition(".")[2]]
        close = get_close_matches(key, misplaced, 1, 0) or get_close_matches(key, known, 1)
        hint = f"Did you mean {close[0]}?" if close else "examples/prompts-es.toml shows every key."
        return f"there is no prompt called {key}. {hint}"
    if not isinstance(text, str) or not text.strip():
        return f"{key} must be some text, in quotes."
    expected = _placeholders(originals.get(key, ""))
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


def _check_distinct(texts: Mapping[str, str], path: Path) -> None:
    for section, experiment in _experiments().items():
        for group in experiment.distinct_prompts:
            seen: dict[object, str] = {}
            for key in (f"{section}.{each}" for each in group):
                if (other := seen.setdefault(stems(texts[key]), key)) != key:
                    raise InputError(
                        f"{path}: {other} and {key} are alike, but a reply must choose one of them."
                    )
