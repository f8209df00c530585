"""What the guard needs of an API and of its replies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from unflatter.chat import ToolCall
from unflatter.guard.client import Failure
from unflatter.guard.events import EventReader
from unflatter.guard.messages import Json, dump, is_memory, json_object, objects

FIELD = "unflatter"
SOURCE = "unflatter_source"  # in a translated message: what it was made from, so that nothing is lost


class ApiReply(ABC):
    @abstractmethod
    def texts(self) -> dict[int, str] | None:
        """Each choice's visible text, or None if this is not a whole chat reply."""

    @abstractmethod
    def calls(self, choice: int) -> list[ToolCall]:
        """Those that the client is to run."""

    @property
    def has_calls(self) -> bool:
        """Even if it is not whole."""
        return any(self.calls(choice) for choice in self.texts() or [0])

    @abstractmethod
    def rest(self, notes: Json) -> bytes:
        """What has not been passed on, with the notes if there are any."""

    @abstractmethod
    def saying(self, texts: Mapping[int, str]) -> bytes:
        """A whole reply of the same kind, in which these choices hold that text and nothing else."""


class WholeReply(ApiReply):
    """A reply that is one JSON object."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self.fields = json_object(body) or {}

    def rest(self, notes: Json) -> bytes:
        return dump(self.fields | {FIELD: notes}) if notes and self.texts() else self._body


class StreamedReply(EventReader, ApiReply):
    """The notes go into the upstream's own last chunk, as clients look there for the usage."""

    def rest(self, notes: Json) -> bytes:
        return (self.noted(notes) if notes and self.texts() else self.held) + self.after

    @abstractmethod
    def noted(self, notes: Json) -> bytes:
        """The last chunk's event, with the notes."""


class Api(ABC):
    name: str  # in metrics
    route: str  # after /v1
    whole: type[WholeReply]
    stream: type[StreamedReply]
    knows_names = False  # whether the upstream takes the `name` that marks memory
    names_events = True

    @abstractmethod
    def read(self, fields: Json) -> list[Json]:
        """A request's messages, in the form of chat completions."""

    @abstractmethod
    def write(self, fields: Json, messages: Sequence[Json]) -> Json:
        """The request with `messages`, which are some of those that were read, perhaps with other content."""

    @abstractmethod
    def question(self, fields: Json, prompt: str) -> Json:
        """A request to the same model that holds only `prompt`."""

    def hides_turns(self, fields: Json) -> bool:
        """Whether the upstream holds a part of the conversation that the guard cannot read."""
        return False


def listed(value: object, name: str) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise Failure(400, "invalid_messages", f"`{name}` must be a list of objects.")
    return value


def unmarked(message: Json) -> Json:
    """As the upstream takes it."""
    dropped = (SOURCE, "name") if is_memory(message) else (SOURCE,)
    return {key: value for key, value in message.items() if key not in dropped}


def refuse_marked_parts(message: Json) -> None:
    """A mark in the wrong place, if ignored, would send memory that the client meant to withhold."""
    if any(is_memory(part) and "text" in part for part in objects(message.get("content"))):
        raise Failure(
            400, "invalid_messages", "Give the name `memory` to a whole message, not to a part of one."
        )


def picked(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if name in fields}
