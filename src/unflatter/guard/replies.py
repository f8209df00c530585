"""Reading the upstream's reply, as it passes or whole."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from aiohttp import ClientError, ClientResponse

from unflatter.guard.apis.api import ApiReply, StreamedReply
from unflatter.guard.client import Client, Headers
from unflatter.guard.request import ChatRequest
from unflatter.guard.upstream import broken, returned_headers

_SECONDS_AFTER_DONE = 0.05


@dataclass(frozen=True)
class UpstreamAnswer:
    """A reply that the upstream has finished, and the request that got it."""

    sent: ChatRequest
    headers: Headers
    reply: ApiReply
    held: bytes = b""  # a stream that was not passed on, up to `reply.rest`

    @cached_property
    def texts(self) -> dict[int, str] | None:
        return self.reply.texts()

    @property
    def text(self) -> str:
        """Of the first choice that has any."""
        return next(filter(None, (self.texts or {}).values()), "")

    def saying(self, texts: Mapping[int, str]) -> Self:
        """With these texts in place of those choices. Nothing of it may have been passed on."""
        body = self.reply.saying(texts)
        if not isinstance(self.reply, StreamedReply):
            return replace(self, reply=self.sent.api.whole(body))
        stream = self.sent.api.stream()
        return replace(self, reply=stream, held=stream.feed(body))


def is_stream(response: ClientResponse) -> bool:
    return response.content_type == "text/event-stream"


async def relay(response: ClientResponse, sent: ChatRequest, client: Client) -> UpstreamAnswer:
    headers = returned_headers(response)
    await client.start(200, headers)
    return UpstreamAnswer(sent, headers, await _read_stream(response, sent, client.write))


async def read_whole(response: ClientResponse, sent: ChatRequest) -> UpstreamAnswer:
    if not is_stream(response):
        return UpstreamAnswer(sent, returned_headers(response), sent.api.whole(await response.read()))
    held = bytearray()

    async def hold(events: bytes) -> None:
        held.extend(events)

    stream = await _read_stream(response, sent, hold)
    return UpstreamAnswer(sent, returned_headers(response), stream, bytes(held))


async def _read_stream(
    response: ClientResponse, sent: ChatRequest, write: Callable[[bytes], Awaitable[None]]
) -> StreamedReply:
    stream = sent.api.stream()
    try:
        while not stream.done and (data := await response.content.readany()):
            await write(stream.feed(data))
    except ClientError:
        await write(stream.rest({}))
        raise
    await write(stream.flush())
    if not stream.complete:  # where a reply ends with its connection, this is the only sign of a crash
        raise broken()
    if not response.content.is_eof():
        with suppress(TimeoutError, ClientError):  # the connection can be used again only after its end
            await asyncio.wait_for(response.content.wait_eof(), _SECONDS_AFTER_DONE)
    return stream
