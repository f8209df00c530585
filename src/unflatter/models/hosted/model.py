"""What the back ends for services share: a call's way from messages to a Reply."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any

from unflatter.chat import Message, Reply, Sampling, Show, user
from unflatter.errors import ModelError
from unflatter.models import request_check
from unflatter.models.hosted.adaptations import Adaptation, asked_for
from unflatter.models.hosted.connection import Connection
from unflatter.models.hosted.endpoint import Endpoint
from unflatter.models.hosted.faults import Fault, embedded_fault
from unflatter.models.hosted.retries import Patience, Retrier
from unflatter.models.hosted.streams import Collector, Json
from unflatter.models.hosted.warming import Warmer
from unflatter.models.replies import visible_so_far
from unflatter.models.spec import ModelSpec


class HostedModel(ABC):
    concurrency = 16

    def __init__(self, spec: ModelSpec, endpoint: Endpoint, patience: Patience) -> None:
        self.identity: Mapping[str, Any] = endpoint.identity
        self._spec = spec
        self._extra_body = dict(spec.extra_body)
        self._endpoint = endpoint
        self._patience = patience
        self._retrier = Retrier(endpoint, patience)
        self._warmer = Warmer()
        self._connection: Connection | None = None
        self._adaptations: frozenset[Adaptation] = frozenset()
        self._known_good: Sequence[Message] = [user("Say OK.")]

    @abstractmethod
    def _connect(self) -> Connection: ...

    @abstractmethod
    def _request(
        self, messages: Sequence[Message], sampling: Sampling, adaptations: Set[Adaptation]
    ) -> tuple[Json, set[Adaptation]]:
        """The body to send, and the adaptations that changed it."""

    @abstractmethod
    def _read(self, payload: Json, sampling: Sampling) -> Reply: ...

    @abstractmethod
    def _collector(self) -> Collector: ...

    def _cacheable(self, messages: Sequence[Message], sampling: Sampling) -> Sequence[Message]:
        """The part of a prompt that sending it puts in the provider's cache."""
        return messages

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        async with self._warmer.turn(self._cacheable(messages, sampling)):
            return await self._ask(messages, sampling)

    async def stream(
        self, messages: Sequence[Message], sampling: Sampling, show: Show, group: str = ""
    ) -> Reply:
        """Someone is watching, so it does not wait for another call to warm the cache."""
        return await self._ask(messages, sampling, show)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _ask(self, messages: Sequence[Message], sampling: Sampling, show: Show | None = None) -> Reply:
        self._connection = self._connection or self._connect()
        return await self._retrier.run(
            lambda: self._attempt(messages, sampling, show), lambda: self._attempt(self._known_good, sampling)
        )

    async def _attempt(
        self, messages: Sequence[Message], sampling: Sampling, show: Show | None = None
    ) -> Reply:
        """One try, adapted as the server asks. An adaptation is kept for later calls once it has worked."""
        adaptations = self._adaptations
        body, applied = self._request(messages, sampling, adaptations)
        while True:
            try:
                reply = await self._exchange(body | self._extra_body, sampling, show)
                break
            except Fault as fault:
                if fault.kind == "overflow" or fault.kind == "refused":
                    return Reply("", fault.kind, detail=self._endpoint.scrub(fault.message))
                adaptations |= asked_for(fault)
                refused = body | self._extra_body
                body, applied = self._request(messages, sampling, adaptations)
                if body | self._extra_body == refused:
                    raise
        # A live chat may be redacted and a checked call vetoed, so neither is sent again as a control.
        if show is None and request_check.get() is None:
            self._known_good = messages
        if not applied:
            return reply
        self._adaptations |= applied
        return replace(reply, warnings=(*sorted(change.value for change in applied), *reply.warnings))

    async def _exchange(self, body: Json, sampling: Sampling, show: Show | None) -> Reply:
        assert self._connection
        if check := request_check.get():
            check()
        if show is None:
            content = await self._connection.post(json.dumps(body).encode())
            with _reading(content):
                return self._read(_payload(content), sampling)
        collector, content = self._collector(), b""
        async with aclosing(self._connection.events(json.dumps(body | {"stream": True}).encode())) as events:
            async for content in events:
                with _reading(content):
                    collector.add({"done": True} if content == b"[DONE]" else _payload(content))
                show(visible_so_far(collector.text))
        with _reading(content):
            return self._read(collector.whole(), sampling)

    def _missing_key(self) -> ModelError:
        return ModelError(f"{self._spec.name} needs a key. {self._endpoint.key_remedy}")


def _payload(content: bytes) -> Json:
    payload: Json = json.loads(content)
    if payload.get("error"):
        raise embedded_fault(payload["error"])
    if "error" in (payload.get("object"), payload.get("type")):
        raise embedded_fault(payload)
    return payload


@contextmanager
def _reading(content: bytes) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Fault("broken", f"The answer is not a chat reply: {content.decode(errors='replace')}") from None


def name_in(value: object) -> str:
    return value if isinstance(value, str) else ""


def token_count(value: object) -> int | None:
    """Servers send null, and worse, where they have no count."""
    return value if type(value) is int and value >= 0 else None
