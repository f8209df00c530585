"""The client's side of one request. Plain ASGI, as a hang-up must stop the work at any moment."""

import asyncio
import json
from collections.abc import Coroutine, Sequence
from typing import Any

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

Headers = Sequence[tuple[bytes, bytes]]

LEVEL_HEADERS = ("X-Unflatter-Personalisation", "X-Unflatter-Personalization")
HUNG_UP = 499  # as nginx counts it
_MIB = 2**20


class Failure(Exception):
    """An error of the guard's own. The message goes to the client, so it names no key or address."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def body(self, typed: bool = False) -> bytes:
        """In OpenAI's form, which SDKs raise as an exception, from a stream too. Anthropic's is `typed`."""
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": f"unflatter guard: {self}", "type": kind, "param": None, "code": self.code}
        return json.dumps(({"type": "error"} if typed else {}) | {"error": error}).encode()


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.request = Request(scope, receive)
        self.started = 0  # the status, once a response has begun
        self.outcome = HUNG_UP  # the status, once it has ended; a stream that breaks counts as its error's
        self._receive, self._send = receive, send

    def refuse_unknown_headers(self) -> None:
        """A misspelt header, if ignored, would send memory that the client meant to withhold."""
        known = [name.lower() for name in LEVEL_HEADERS]
        for name in self.request.headers:
            if name.replace("_", "-").startswith("x-unflatter-") and name not in known:
                raise Failure(
                    400, "unknown_header", f"There is no header {name[:80]}. Use {LEVEL_HEADERS[0]}."
                )

    async def read(self, max_mib: float) -> bytes:
        too_large = Failure(413, "body_too_large", f"The body is over {max_mib:g} MiB. Send less.")
        stated = self.request.headers.get("content-length", "")
        if stated.isdecimal() and float(stated) > max_mib * _MIB:
            raise too_large
        body = bytearray()
        async for piece in self.request.stream():
            body += piece
            if len(body) > max_mib * _MIB:
                raise too_large
        return bytes(body)

    async def while_connected(self, work: Coroutine[Any, Any, None]) -> None:
        """Do the work, and cancel it if the client hangs up."""
        working, watching = asyncio.create_task(work), asyncio.create_task(self._wait_for_hang_up())
        try:
            await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            working.cancel()
            await asyncio.wait([working])
        if not working.cancelled():
            working.result()

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.end(body)

    async def fail(self, failure: Failure, typed: bool = False) -> None:
        """`typed` is for an API whose events have names."""
        body = failure.body(typed)
        if self.started:
            self.started = failure.status
            await self.end(event_of(body, "error" if typed else ""))
        else:
            await self.respond(failure.status, [(b"content-type", b"application/json")], body)

    async def start(self, status: int, headers: Headers) -> None:
        self.started = status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, body: bytes) -> None:
        if body:
            await self._send({"type": "http.response.body", "body": body, "more_body": True})

    async def end(self, body: bytes) -> None:
        self.outcome = self.started
        await self._send({"type": "http.response.body", "body": body})

    async def _wait_for_hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass


def event_of(data: bytes, name: str = "") -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + data + b"\n\n"
