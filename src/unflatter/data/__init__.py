"""Items to test on: users' files, public tasks and the built-in sets."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

BUILTIN_FOLDER = Path(__file__).parent / "builtin"

T = TypeVar("T")


def builtin_rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (BUILTIN_FOLDER / name).read_bytes().splitlines()]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def in_turns(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """One from each group that still has any. A group may be endless."""
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)
