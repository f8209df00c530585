"""Finding, in a run's first calls, how many tokens its model and its judge need for a reply."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

from unflatter.chat import Backend, Model
from unflatter.models.function import FunctionModel
from unflatter.runs.experiment import R
from unflatter.runs.folder import RUN, RunFolder
from unflatter.runs.local_judge import LocalDefault
from unflatter.runs.loop import Item, run_items
from unflatter.scoring.judges.classifier import Classifier
from unflatter.wrappers.room import Room, learning_alone, with_room

FIRST_ITEMS = 4  # enough to learn from, and few enough that a model that never stops costs little
FOUND = "The %s needs room for %s tokens a reply, so expect up to about %s tokens from it in this %s run."


class Rooms:
    """For each role, the cap on tokens that its model has been found to need: its room."""

    def __init__(self) -> None:
        self._rooms: dict[str, Room] = {}
        self._calls_an_item: dict[str, float] = {}

    def give(self, role: str, backend: Backend, model: Model) -> Model:
        """`model` is `backend` behind the journal."""
        if isinstance(backend, FunctionModel | Classifier | LocalDefault):  # no cap reaches them
            return model
        self._rooms[role] = with_room(model)
        return self._rooms[role]

    @property
    def found(self) -> dict[str, int]:
        return {role: room.start for role, room in self._rooms.items() if room.start}

    async def find(
        self,
        items: Iterable[Item],
        attempt: Callable[[Item], Awaitable[Sequence[R]]],
        advance: Callable[[], None],
    ) -> tuple[list[Sequence[R]], str | None]:
        """Run the first items together, whatever the concurrency. Gives their records, and any stop."""

        async def alone(item: Item) -> Sequence[R]:
            with learning_alone():
                return await attempt(item)

        done: list[Sequence[R]] = []
        first = islice(items, FIRST_ITEMS if self._rooms else 0)
        if stopped := await run_items(first, alone, done.append, advance, width=FIRST_ITEMS):
            return done, stopped
        for room in self._rooms.values():
            room.settle()
        self._calls_an_item = {role: room.calls / len(done or [()]) for role, room in self._rooms.items()}
        return done, None

    def announce(self, experiment: str, items: int) -> None:
        """Correct the estimate, which was made before any call."""
        for role, room in self._rooms.items():
            if room.has_grown:
                most = round(self._calls_an_item[role] * items) * room.start
                logging.getLogger("unflatter").warning(
                    FOUND, role, f"{room.start:,}", f"{most:,}", experiment
                )


def stored_room(out: Path | None, experiment: str) -> dict[str, int]:
    """What an earlier run or check in `out` found, for an estimate."""
    for folder in map(RunFolder, [out, out / experiment] if out else []):
        if (folder.path / RUN).is_file():
            return folder.info().room or {}
    return {}
