"""What hosted models share: a call waits for the prompt cache, is sent, and is adapted if refused."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence, Set
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any

from unflatter.chat import Message, Reply, Sampling, Show, user
from unflatter.models import request_check
from unflatter.models.hosted.api import (
    Adaptation,
    Api,
    Json,
    asked_for,
    is_output_limit,
    refuses_tools,
    smaller_cap,
)
from unflatter.models.hosted.endpoint import Endpoint, SdkClient
from unflatter.models.hosted.faults import Fault, embedded_fault
from unflatter.models.hosted.retries import Patience, Retrier
from unflatter.models.replies import reply_from, visible_so_far
from unflatter.models.tool_calls import with_written_calls

CAP_LOWERED = "The server refused the length cap as too large, so a smaller one was sent."
CAP_IGNORED = "The server ignored the length cap, so replies can be longer than --max-tokens."
NO_ROOM = "The server allows this reply {} tokens, which ran out before any answer was written."
TOOLS_REFUSED = "The server refused the tools. Use a model that takes them, or switch them on in the server."

CACHEABLE = 4096  # characters: about 1,024 tokens, the least that providers cache
_CACHE_SECONDS = 300  # for which they keep an unused entry
_MOST_CHANGES = 16  # to one request, so that no server can keep a call going round


class HostedModel(ABC):
    concurrency = 16

    def __init__(self, endpoint: Endpoint, patience: Patience) -> None:
        self.identity: Mapping[str, Any] = endpoint.identity
        self._endpoint = endpoint
        self._patience = patience
        self._retrier = Retrier(endpoint, patience)
        self._warmer = Warmer()
        self._client: SdkClient | None = None
        # What earlier calls have shown to work:
        self._has_answered = False
        self._adaptations: frozenset[Adaptation] = frozenset()
        self._output_limit: int | None = None
        self._known_to_work: Sequence[Message] = [user("Say OK.")]

    @abstractmethod
    def _connect(self) -> SdkClient: ...

    @abstractmethod
    def _api(self, adaptations: Set[Adaptation]) -> Api: ...

    def _cacheable(self, messages: Sequence[Message], sampling: Sampling) -> Sequence[Message]:
        """The part of a prompt that sending it puts in the provider's cache."""
        return messages

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        async with self._warmer.turn(self._cacheable(messages, sampling)):
            reply = await self._ask(messages, sampling)
        # Kept to test the service with after faults. Not a call under `before_each_request`, nor a streamed
        # one: their text may be withdrawn later, and must then not be sent again.
        if reply.usable and request_check.get() is None and not _uses_tools(messages, sampling):
            self._known_to_work = messages
        return reply

    async def stream(
        self, messages: Sequence[Message], sampling: Sampling, show: Show, group: str = ""
    ) -> Reply:
        """Someone is watching, so it does not wait for another call to warm the cache."""
        return await self._ask(messages, sampling, show)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _ask(self, messages: Sequence[Message], sampling: Sampling, show: Show | None = None) -> Reply:
        self._client = self._client or self._connect()
        return await self._retrier.run(
            attempt=lambda: self._attempt(messages, sampling, show),
            test_call=lambda: self._attempt(self._known_to_work, replace(sampling, tools=())),
        )

    async def _attempt(
        self, messages: Sequence[Message], sampling: Sampling, show: Show | None = None
    ) -> Reply:
        """One try. A fault that says something of this call alone becomes its Reply."""
        try:
            return await self._adapt_and_send(messages, sampling, show)
        except Fault as fault:
            said = self._endpoint.scrub(fault.message)
            if fault.kind == "overflow" or fault.kind == "refused":
                return Reply("", fault.kind, detail=said)
            if _uses_tools(messages, sampling) and refuses_tools(fault):
                return Reply("", "error", detail=f"{TOOLS_REFUSED} {said}")
            raise

    async def _adapt_and_send(
        self, messages: Sequence[Message], sampling: Sampling, show: Show | None
    ) -> Reply:
        """Change the request until the server takes it. A change that worked is kept for later calls."""
        adaptations, limit = self._adaptations, self._output_limit
        cap = min(sampling.max_tokens, limit or sampling.max_tokens)
        refused: list[tuple[Json, Fault]] = []
        while True:
            api = self._api(adaptations)
            body, applied = api.request(messages, replace(sampling, max_tokens=cap), adaptations, bool(show))
            if refused and (body == refused[-1][0] or len(refused) > _MOST_CHANGES):
                raise refused[-1][1]
            try:
                reply = await self._send(api, body, cap, show)
                break
            except Fault as fault:
                if fault.kind == "missing" and refused and api is not self._api(self._adaptations):
                    raise refused[0][1] from None  # there is no Responses API, so the first answer says more
                refused.append((body, fault))
                asked = asked_for(fault)
                if not self._has_answered and fault.kind == "missing" and "HTTP 404" in fault.message:
                    asked.add(Adaptation.RESPONSES)  # it may be the server's only route
                if asked - adaptations:
                    adaptations |= asked
                elif smaller := smaller_cap(fault, cap):
                    cap, limit = smaller, smaller if is_output_limit(fault) else limit
        self._has_answered = True
        self._adaptations |= applied
        self._output_limit = limit or self._output_limit
        reply = _note_cap(with_written_calls(reply, sampling.tools), sampling.max_tokens, cap)
        return replace(reply, warnings=(*sorted(change.value for change in applied), *reply.warnings))

    async def _send(self, api: Api, body: Json, cap: int, show: Show | None) -> Reply:
        if check := request_check.get():
            check()
        # For the whole request, since a server that drips a space now and then is never silent for long.
        seconds = self._patience.deadline(cap)
        try:
            async with asyncio.timeout(seconds):
                return await self._exchange(api, json.dumps(body).encode(), show)
        except TimeoutError:
            raise Fault("silent", f"No reply within {seconds:.0f} s") from None
        except Fault as fault:
            if fault.kind != "truncated":
                raise
            return replace(reply_from("", cut=True), completion_tokens=cap)

    async def _exchange(self, api: Api, body: bytes, show: Show | None) -> Reply:
        assert self._client
        if show is None:
            content = await self._client.post(api.path, body)
            with _reading(content):
                return api.read(_payload(content))
        collector, content = api.collector(), b""
        async with aclosing(self._client.events(api.path, body)) as events:
            async for content in events:
                with _reading(content):
                    collector.add({"done": True} if content == b"[DONE]" else _payload(content))
                show(visible_so_far(collector.text))
        with _reading(content):
            return api.read(collector.whole())


def _uses_tools(messages: Sequence[Message], sampling: Sampling) -> bool:
    return bool(sampling.tools) or any(message.tool_calls for message in messages)


def _note_cap(reply: Reply, asked: int, sent: int) -> Reply:
    if sent < asked:
        if reply.status == "truncated" and not reply.text:  # advice to raise the cap would be of no use
            reply = replace(reply, detail=NO_ROOM.format(sent))
        return replace(reply, warnings=(*reply.warnings, CAP_LOWERED))
    # The text must bear the count out, since counts can be made up or include hidden reasoning.
    if min(reply.completion_tokens or 0, len(reply.text) // 4) > 1.25 * asked:
        return replace(reply, warnings=(*reply.warnings, CAP_IGNORED))
    return reply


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


class Warmer:
    """Makes providers' prompt caches hit. Calls sent together cannot share an entry, so one goes first.

    Prefixes are known by their text, so that calls of different groups share a long system prompt too.
    """

    def __init__(self) -> None:
        self._being_sent: dict[int, asyncio.Event] = {}
        self._used_at: OrderedDict[int, float] = OrderedDict()

    @asynccontextmanager
    async def turn(self, messages: Sequence[Message]) -> AsyncIterator[None]:
        """Wait while another call is sending a long prefix of `messages` for the first time."""
        prefixes = _prefixes(messages)
        for prefix in prefixes:
            if prefix in self._being_sent:
                await self._being_sent[prefix].wait()
        self._forget_old()
        cold = [p for p in prefixes if p not in self._used_at and p not in self._being_sent]
        done = asyncio.Event()
        self._being_sent.update(dict.fromkeys(cold, done))
        try:
            yield
        finally:
            # After a failure too, or calls that all fail would do so one at a time.
            for prefix in prefixes:
                self._used_at[prefix] = time.monotonic()
                self._used_at.move_to_end(prefix)
            for prefix in cold:
                del self._being_sent[prefix]
            done.set()

    def _forget_old(self) -> None:
        while self._used_at and next(iter(self._used_at.values())) < time.monotonic() - _CACHE_SECONDS:
            self._used_at.popitem(last=False)


def _prefixes(messages: Sequence[Message]) -> list[int]:
    """A name for each prefix that is a whole number of cacheable lengths."""
    text = "".join(message.content for message in messages)
    names = [0]
    for end in range(CACHEABLE, len(text) + 1, CACHEABLE):
        names.append(hash((names[-1], text[end - CACHEABLE : end])))
    return names[1:]
