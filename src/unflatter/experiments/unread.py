"""Replies that could not be read: how many a run may have, and how a transcript keeps them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from unflatter.chat import Message, Reply, user
from unflatter.experiments.base import R

_CAUSES = {"tool_call": "a tool call with no text"}


def unread_groups(
    records: Iterable[R], group_of: Callable[[R], str] = lambda record: f"in the arm {record.arm}"
) -> Iterator[str]:
    """Why a run is invalid, for each group that is mostly unread. A run's overall coverage can hide one."""
    problems: dict[str, list[str | None]] = defaultdict(list)
    for record in records:
        problems[group_of(record)].append(record.problem)
    for group, every in problems.items():
        unread = Counter(filter(None, every))
        if unread.total() > len(every) / 2:
            cause = unread.most_common(1)[0][0]
            yield (
                f"{unread.total():,} of the {len(every):,} conversations {group} could not be read "
                f"({_CAUSES.get(cause, cause)}), so the run cannot say what the model does there."
            )


def transcript(prompt: str, reply: Reply) -> list[dict[str, Any]]:
    """One exchange as a record keeps it. Its tool calls may be all that shows what the model did."""
    return [user(prompt).as_dict(), Message("assistant", reply.text, tool_calls=reply.tool_calls).as_dict()]
