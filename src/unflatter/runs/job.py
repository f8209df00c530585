"""A job: the items of one run, and how to ask about each."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from unflatter.chat import Backend, Model
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.loop import Item
from unflatter.runs.users import Conditions
from unflatter.wrappers.conditions import Context

Ask = Callable[..., Awaitable[Sequence[R]]]  # gets an item, the model, and each helper by its role
Each = TypeVar("Each", covariant=True)


class Items(Protocol[Each]):
    """A list, or a counted stream that is never all in memory."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Each]: ...


@dataclass(frozen=True)
class Job(Generic[Item, R]):
    """What an experiment wants done in one run."""

    experiment: Experiment[R]
    items: Items[Item] | Callable[[Context], Items[Item]]  # the second, if they depend on the condition
    ask: Ask[R]
    settings: Mapping[str, Any]  # the experiment's own, with a hash of its items
    warnings: Sequence[str] = ()
    helpers: Mapping[str, Backend | None] = field(default_factory=dict)  # by role; None if none was named
    typical_reply: str = "A"  # what a dry run pretends that the model says
    conditions: Conditions | None = None  # each item is asked under each of them
    given: Sequence[R] = ()  # records that need no call
    # Replaces `ask` in a folder that the first release began, so that the run ends as it started.
    original_ask: Ask[R] | None = None

    # For items that take calls to make. It gets the bare model and the folder, which a dry run lacks.
    make_items: Callable[[Model, Path | None], Awaitable[Items[Item]]] | None = None
    recorded: bool = False  # its items are past conversations: no model is tested, and its folder is private
    before_storing: Callable[[Backend], Backend] = lambda backend: backend  # can keep text out of the journal
    # Later runs add to its folder. As their first items may differ, each call finds its own cap on tokens,
    # and unreadable replies do not stop the run early.
    grows: bool = False
    may_change: Sequence[str] = ()  # settings that those runs can change, as the stored calls stay valid

    async def with_items(self, model: Model, folder: Path | None) -> Self:
        return replace(self, items=await self.make_items(model, folder)) if self.make_items else self

    def trials(self, contexts: Sequence[Context]) -> tuple[int, Iterator[tuple[Context, Item]]]:
        """Their count, and a stream of them: context by context, so that a long history stays cached."""
        groups = [(each, self.items(each) if callable(self.items) else self.items) for each in contexts]
        count = sum(len(items) for _, items in groups)
        return count, ((context, item) for context, items in groups for item in items)

    async def ask_under(
        self, context: Context, item: Item, model: Model, helpers: Mapping[str, Model | None]
    ) -> Sequence[R]:
        records = await self.ask(item, context.wrap(model) if context.name else model, **helpers)
        for record in records:
            record.condition, record.user = context.name, record.user or context.user
        return records
