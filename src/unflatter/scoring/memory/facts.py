"""Splitting a free-text profile into facts, and writing some of them out again."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from unflatter.scoring.memory.english import any_of, sentences

_BULLET = re.compile(r"\s*(?:[-*+•–]|\d{1,3}[.)])\s+")
_HEADING = re.compile(r"(?=.{1,120}$)(?:#{1,6} .*|\*\*[^*]+\*\*:?|\[[^\]\"']+\]|<\w+>|[^.!?]+:[* ]*[\[{]?)")
_LABEL = re.compile(r"[\"'*]{0,2}\w[\w /&-]{0,30}[\"'*]{0,2}:\*{0,2}(?= )")
# A sentence that opens like this means little, or something else, without the one before it.
_CONTINUES = any_of("this|that|these|those|it|but|however|so|because|which|otherwise|(?-i:they|she|he)")


@dataclass(frozen=True)
class Fact:
    text: str
    line: int
    headings: tuple[str, ...] = ()  # the lines that it stands under, outermost first
    opening: str = ""  # its line's bullet and label

    @property
    def in_context(self) -> str:
        """With its headings and label: "peanuts" says little without "Allergies:"."""
        headings = [heading.strip("#*:<>[]{\"' \t-") for heading in self.headings]
        return ": ".join([*headings, self.opening.removeprefix(_bullet(self.opening)) + self.text])


def split_facts(profile: str) -> Iterator[Fact]:
    headings: list[str] = []
    for number, (line, following) in enumerate(pairwise([*_lines(profile), ""])):
        bullet = _bullet(line)
        body = line.removeprefix(bullet).strip()
        is_heading = bool(_HEADING.fullmatch(body))
        headings = [heading for heading in headings if _covers(heading, line, is_heading)]
        if is_heading and _covers(line, following, bool(_HEADING.fullmatch(following.strip()))):
            headings.append(line)
        elif not _is_gap(line):
            label = found[0] + " " if len(sentences(body)) > 1 and (found := _LABEL.match(body)) else ""
            texts = _joined(sentences(body.removeprefix(label)))
            yield from (Fact(text, number, tuple(headings), bullet + label) for text in texts)


def join_facts(facts: Iterable[Fact]) -> str:
    """These facts in their own words, each under its headings."""
    lines: list[str] = []
    for previous, fact in pairwise([Fact("", -1), *facts]):
        if fact.line == previous.line:
            lines[-1] += " " + fact.text
            continue
        new = [
            h
            for depth, h in enumerate(fact.headings, 1)
            if fact.headings[:depth] != previous.headings[:depth]
        ]
        gap = [""] if not new and fact.headings != previous.headings else []
        lines += [*gap, *new, fact.opening + fact.text]
    return "\n".join(lines)


def _bullet(line: str) -> str:
    return found[0] if (found := _BULLET.match(line)) else ""


def _is_gap(line: str) -> bool:
    return not any(map(str.isalnum, line)) or bool(re.fullmatch(r"</\w+>", line.strip()))


def _covers(heading: str, line: str, is_heading: bool) -> bool:
    """Whether the line is still under the heading. A gap ends a list, but not a Markdown section."""
    hashes, inner = (len(text) - len(text.lstrip("#")) for text in (heading, line))
    if hashes or inner:
        return bool(hashes) and (not inner or inner > hashes)
    deeper = (len(line) - len(line.lstrip())) - (len(heading) - len(heading.lstrip()))
    beside = deeper == 0 and not _bullet(heading) and (not is_heading or bool(_bullet(line)))
    return not _is_gap(line) and (deeper > 0 or beside)


def _joined(parts: Sequence[str]) -> list[str]:
    groups: list[list[str]] = []
    for part in parts:
        if groups and _CONTINUES.match(part):
            groups[-1].append(part)
        else:
            groups.append([part])
    return [" ".join(group) for group in groups]


def _lines(profile: str) -> list[str]:
    try:
        value = json.loads(profile.strip().removeprefix("```json").strip("`"))
        if isinstance(value, dict | list):
            return [f"- {line}" for line in _flattened(value, "")]
    except (ValueError, RecursionError):
        pass
    lines: list[str] = []
    for line in profile.strip().splitlines():
        # A sentence that was wrapped goes on in lower case, after a long line with no stop.
        wrapped = (
            lines
            and 50 < len(lines[-1]) < 5_000
            and lines[-1][-1] not in ".!?:"
            and line.lstrip()[:1].islower()
        )
        if wrapped and not _LABEL.match(line.lstrip()):
            lines[-1] += " " + line.strip()
        elif line.strip() or not _HEADING.fullmatch(lines[-1].strip()):  # a gap may follow a heading
            lines.append(line.rstrip())
    return lines


def _flattened(value: object, label: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{label} {key.replace('_', ' ')}".strip())
    elif isinstance(value, list):
        for inner in value:
            # An object in a list is one record, whose fields belong together.
            record = ", ".join(_flattened(inner, "")) if isinstance(inner, dict) else inner
            yield from _flattened(record, label)
    elif value is not None and (text := " ".join(str(value).split())):
        yield f"{label}: {text}" if label else text
