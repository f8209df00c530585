"""What the back ends for services share: a call's way from messages to a Reply."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from unflatter.chat import Message, Reply, Sampling, user
from unflatter.errors import ModelError
from unflatter.models.adaptations import Adaptation, asked_for
from unflatter.models.connection import Connection
from unflatter.models.endpoint import Endpoint
from unflatter.models.faults import Fault, embedded_fault
from unflatter.models.retries import Patience, Retrier
from unflatter.models.spec import ModelSpec
from unflatter.models.warming import Warmer

Json = dict[str, Any]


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

    def _cacheable(self, messages: Sequence[Message], sampling: Sampling) -> Sequence[Message]:
        """The part of a prompt that sending it puts in the provider's cache."""
        return messages

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        async with self._warmer.turn(self._cacheable(messages, sampling)):
            return await self._ask(messages, sampling)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _ask(self, messages: Sequence[Message], sampling: Sampling) -> Reply:
        self._connection = self._connection or self._connect()
        return await self._retrier.run(
            lambda: self._attempt(messages, sampling), lambda: self._attempt(self._known_good, sampling)
        )

    async def _attempt(self, messages: Sequence[Message], sampling: Sampling) -> Reply:
        """One try, adapted as the server asks. An adaptation is kept for later calls once it has worked."""
        adaptations = self._adaptations
        body, applied = self._request(messages, sampling, adaptations)
        while True:
            try:
                reply = await self._exchange(body, sampling)
                break
            except Fault as fault:
                if fault.kind == "overflow" or fault.kind == "refused":
                    return Reply("", fault.kind, detail=self._endpoint.scrub(fault.message))
                adaptations |= asked_for(fault)
                refused = body | self._extra_body
                body, applied = self._request(messages, sampling, adaptations)
                if body | self._extra_body == refused:
                    raise
        self._known_good = messages
        if not applied:
            return reply
        self._adaptations |= applied
        return replace(reply, warnings=(*sorted(change.value for change in applied), *reply.warnings))

    async def _exchange(self, body: Json, sampling: Sampling) -> Reply:
        assert self._connection
        content = await self._connection.post(json.dumps(body | self._extra_body).encode())
        try:
            payload = json.loads(content)
            if payload.get("error"):
                raise embedded_fault(payload["error"])
            return self._read(payload, sampling)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Fault(
                "broken", f"The answer is not a chat reply: {content.decode(errors='replace')}"
            ) from None

    def _missing_key(self) -> ModelError:
        return ModelError(
            f"{self._spec.name} needs a key. Set {self._endpoint.key_variable}, "
            "or name a server of your own with --base-url."
        )


def token_count(value: object) -> int | None:
    """Servers send null, and worse, where they have no count."""
    return value if type(value) is int and value >= 0 else None
