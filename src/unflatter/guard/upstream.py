"""The one server that the guard talks to."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import aiohttp
from starlette.requests import Request
from yarl import URL

from unflatter.errors import InputError
from unflatter.guard.apis import APIS
from unflatter.guard.client import Failure, Headers

log = logging.getLogger(__name__)

MODELS, EMBEDDINGS = "/models", "/embeddings"

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4  # servers on uvicorn, vLLM among them, close an idle connection at 5
_EITHER_WAY = (
    rb"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|x-unflatter-.*"
    rb"|content-(length|encoding|md5|digest)"
)
# Gateways route by the last few, so with them a client could choose another host or path.
_NOT_SENT = re.compile(
    _EITHER_WAY + rb"|accept-encoding|cookie|expect|host|forwarded|x-host|x-forwarded-(?!for$).*"
    rb"|x-original-.*|x-rewrite-url|x-(http-)?method(-override)?"
)
# These describe the upstream's origin, not the guard's. Its CORS policy would open the guard to web pages.
_NOT_RETURNED = re.compile(
    _EITHER_WAY + rb"|access-control-.*|alt-svc|date|etag|set-cookie|strict-transport-security"
)


class Upstream:
    def __init__(self, address: str) -> None:
        self._base = base_url(address)
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def ask(
        self, route: str, request: Request, body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """POST the body, or GET, with the request's headers and query. Leaving early ends the call."""
        base, asked = self._base, quote(request.scope["query_string"], "%&=+,:/")
        query = "&".join(filter(None, [base.raw_query_string, asked]))
        url = URL(f"{base.origin()}{base.raw_path.rstrip('/')}{route}?{query}", encoded=True)
        headers = [
            (name.decode("latin-1"), value.decode(errors="replace"))
            for name, value in _passing(request.scope["headers"], _NOT_SENT)
        ]
        try:
            async with self._open().request(
                "GET" if body is None else "POST", url, headers=headers, data=body, allow_redirects=False
            ) as response:
                if 300 <= response.status < 400 and "Location" in response.headers:
                    # Passed on, it would send the client there by itself, with its memory unfiltered.
                    raise _failure("upstream_redirect", "The upstream redirects. Correct --upstream.")
                yield response
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise _failure("upstream_unreachable", "The upstream cannot be reached.", error) from None
        except aiohttp.ClientError as error:
            raise broken(error) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _open(self) -> aiohttp.ClientSession:
        # Not at start-up, which an app that is mounted in another never has.
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),  # the client decides the rest
                headers={"Accept-Encoding": "identity"},
                skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
                trust_env=False,
            )
        return self._session


def base_url(address: str) -> URL:
    """What the routes follow. /v1 is added unless the path has a version, or is a route's whole address."""
    url = URL()
    with suppress(ValueError):
        url = URL(address.strip())
    # The address is not repeated, as it may hold a key.
    if url.scheme not in ("http", "https") or not url.raw_host or " " in url.raw_host or url.port == 0:
        raise InputError("--upstream is not a web address. Write it like http://localhost:8000/v1.")
    if url.user or url.password:
        raise InputError("--upstream cannot hold a login. Leave it out: each client sends its own key.")
    path = url.raw_path.rstrip("/")
    if route := next((api.route for api in APIS if path.endswith(api.route)), None):
        path = path.removesuffix(route)
    elif not re.search(r"/v\d", path):
        path += "/v1"
    return url.with_path(path, encoded=True, keep_query=True)


def returned_headers(response: aiohttp.ClientResponse) -> Headers:
    return _passing(response.raw_headers, _NOT_RETURNED)


def broken(error: Exception | None = None) -> Failure:
    return _failure("upstream_broke", "The upstream broke off before its reply was complete.", error)


def _failure(code: str, message: str, error: Exception | None = None) -> Failure:
    # Only the error's kind: its text can hold the URL and the headers.
    log.warning(message + (f" ({type(error).__name__})" if error else ""))
    return Failure(502, code, message)


def _passing(headers: Headers, barred: re.Pattern[bytes]) -> Headers:
    lower = [(name.lower(), value.strip()) for name, value in headers]
    own = {
        each.strip() for name, value in lower if name == b"connection" for each in value.lower().split(b",")
    }
    return [(name, value) for name, value in lower if name not in own and not barred.fullmatch(name)]
