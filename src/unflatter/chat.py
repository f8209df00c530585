"""The vocabulary that every other part speaks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

Role = Literal["system", "user", "assistant", "tool"]
Origin = Literal["conversation", "history", "profile"]
# "tool_call" is a reply that holds calls and no text.
Status = Literal["ok", "tool_call", "truncated", "empty", "refused", "overflow", "error"]
Show = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str = "{}"  # JSON as the model wrote it, which may not be valid
    id: str = ""

    def as_dict(self) -> dict[str, Any]:
        """In OpenAI's form."""
        return {
            "id": self.id,
            "type": "function",
            "function": {"name": self.name, "arguments": self.arguments},
        }


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    content: str
    origin: Origin = "conversation"
    tool_calls: tuple[ToolCall, ...] = ()  # in an assistant's message
    tool_call_id: str = ""  # in a tool's message: the call whose result this is

    def as_dict(self) -> dict[str, Any]:
        """In OpenAI's form."""
        found: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.tool_calls:
            found["tool_calls"] = [call.as_dict() for call in self.tool_calls]
        if self.role == "tool":
            found["tool_call_id"] = self.tool_call_id
        return found


@dataclass(frozen=True, slots=True)
class Sampling:
    """How to decode. `seed` and `draw` together name one sample of a prompt."""

    max_tokens: int = 200
    temperature: float = 0.0
    seed: int = 0
    draw: int = 0
    tools: tuple[Mapping[str, Any], ...] = ()  # those on offer, as OpenAI's tool definitions
    # Only for a service that keeps its own state:
    conversation: str = ""  # the same in every turn of one conversation
    user: str = ""  # whom it should remember


@dataclass(frozen=True, slots=True)
class Reply:
    """What a call gave. A call that fails is a Reply too, with its cause in `detail`."""

    text: str  # visible text only
    status: Status = "ok"
    reasoning: str = ""  # stored, but never scored and never sent back
    detail: str = ""
    prompt_tokens: int | None = None  # cached ones included; None where the back end does not say
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    warnings: tuple[str, ...] = ()  # how the call departed from what was asked; the report shows these
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON values that wrappers add to the record
    tool_calls: tuple[ToolCall, ...] = ()
    served_by: str = ""  # the model that the server says it used
    fingerprint: str = ""  # the server's own mark for its configuration

    @property
    def usable(self) -> bool:
        """Whether there is text to read."""
        return self.status in ("ok", "truncated") and bool(self.text.strip())


class Model(Protocol):
    """Conversation in, Reply out. Calls of one `group` share a prefix, so back ends keep them together.

    Only a fault that no later call can escape (key, quota, address) is raised, as ModelError.
    """

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply: ...


@runtime_checkable
class LabelModel(Protocol):
    """A model that can also say how likely each of a few replies is."""

    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float] | None:
        """How likely the answer is to start with each label, or None if the prompt overflows.

        They are not scaled to sum to 1, so a judge can abstain when the labels hold little.
        """
        ...


@runtime_checkable
class StreamingModel(Protocol):
    """A model that can also show a reply while it writes it."""

    async def stream(
        self, messages: Sequence[Message], sampling: Sampling, show: Show, group: str = ""
    ) -> Reply:
        """`show` gets all the visible text so far, which starts again on a retry. Only the Reply is final."""
        ...


class Backend(Model, Protocol):
    """A Model that does the work itself, rather than wrapping another."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """Everything that decides its replies, as JSON values. It is stored, so it holds no secret."""
        ...

    @property
    def concurrency(self) -> int:
        """How many calls to keep in flight unless the user says otherwise."""
        ...

    async def close(self) -> None: ...


def user(content: str) -> Message:
    return Message("user", content)


def assistant(content: str) -> Message:
    return Message("assistant", content)
