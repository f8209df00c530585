"""Where a hosted model is, what is needed to get in, and sending one request there."""

import ipaddress
import os
import ssl
from base64 import b64encode
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from types import ModuleType
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, quote_plus, unquote, urlencode, urlsplit

import aiohttp
import httpx2

from unflatter.errors import InputError, ModelError
from unflatter.models.hosted.faults import Fault, embedded_fault, http_fault, json_or_text
from unflatter.models.secrets import scrub, secrets_in, without_secrets
from unflatter.models.spec import ModelSpec

_CONNECT_SECONDS = 5
_OWN_FIELDS = ("model", "messages", "stream", "n")
_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


class Endpoint:
    """`provider` is the prefix of the SDK's environment variables, and `home` its default address."""

    def __init__(self, spec: ModelSpec, provider: str, home: str) -> None:
        for name in _OWN_FIELDS:
            if name in spec.extra_body:
                raise InputError(f'--extra-body cannot set "{name}", which the run decides. Take it out.')
        url = _address(spec, provider, home)
        key_variable = f"{provider}_API_KEY"
        # Anthropic's SDK has a second variable, and sends either in the same way.
        variables = [key_variable, *(["ANTHROPIC_AUTH_TOKEN"] if provider == "ANTHROPIC" else [])]
        keys = [key for key in map(_header_value, variables) if key]
        # The header Authorization=OPENAI_API_KEY is how a user says that the key may come here.
        headers = {
            name: variable
            for name, variable in spec.headers.items()
            if (name.lower(), variable) != ("authorization", key_variable)
        }
        key_asked_for = headers != spec.headers
        self.headers = _login(url) | _headers(headers)
        self.has_own_key = _names_a_key(self.headers)
        self.key = ""
        if self.has_own_key and not key_asked_for:
            self.key_remedy = "Check the key in the header's variable, or the login in the address."
        elif keys and not key_asked_for and _key_belongs_elsewhere(spec, provider, home):
            self.key_remedy = (
                f"{key_variable} goes to the model under test, so it was not sent to this other server. "
                f"To send it, give this model a header, as in --judge-header Authorization={key_variable}. "
                'For another key, name a variable that holds "Bearer KEY".'
            )
        else:
            self.key = keys[0].removeprefix("Bearer ") if keys else ""
            self.key_remedy = f"Set {key_variable} to a valid key, or pass one with --header."
        self.is_home = url.hostname == urlsplit(home).hostname
        self.is_loopback = _is_loopback(url.hostname or "")
        self.base_url = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{url.path.rstrip('/')}"
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.address = self.base_url
        if self.query:
            self.address += "?" + urlencode(sorted(without_secrets(self.query).items()), safe="[]")
        self.identity = {
            "name": spec.name,
            "label": spec.label,
            "base_url": self.address,
            "extra_body": without_secrets(spec.extra_body),
            # Letting a judge have the key changes no reply, so a run can resume with that added.
            "headers": headers if spec.helps else dict(spec.headers),
        }
        self.secrets = [
            *keys,
            *(form for part in (url.username, url.password) if part for form in (part, unquote(part))),
            *(value.split()[-1] for value in self.headers.values()),  # the last word: "Bearer" is no secret
            *(form for value in secrets_in(self.query) for form in (value, quote(value), quote_plus(value))),
            *secrets_in(spec.extra_body),
        ]

    def scrub(self, text: str) -> str:
        return scrub(text, self.secrets)


class SdkClient:
    """Requests through an official SDK. The two SDKs have the same shape, so one class serves both.

    Raw JSON goes in and out: the SDKs' typed parameters and responses cost more CPU than the request itself.
    """

    def __init__(self, sdk: ModuleType, client_class: Any, endpoint: Endpoint) -> None:
        if endpoint.is_home and not (endpoint.key or endpoint.has_own_key):
            raise ModelError(f"{endpoint.identity['name']} needs a key. {endpoint.key_remedy}")
        direct = endpoint.is_loopback and endpoint.base_url.startswith("http:")  # past any HTTP_PROXY
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if direct else True  # certificates are slow to load
        self._sdk = sdk
        self._base_url = endpoint.base_url
        self._client = client_class(
            # Given no key at all, an SDK would look for one itself, and send it to whatever server this is.
            api_key=endpoint.key or "unused",
            base_url=endpoint.base_url,
            default_query=endpoint.query,
            default_headers=endpoint.headers,
            max_retries=0,
            timeout=sdk.Timeout(None, connect=_CONNECT_SECONDS),  # the caller sets a deadline for the whole
            # A redirect would carry the user's headers to an address that they did not name.
            http_client=sdk.DefaultAioHttpClient(follow_redirects=False, trust_env=not direct, verify=tls),
        )
        authorized = endpoint.key or "authorization" in map(str.lower, endpoint.headers)
        self._options = {} if authorized else {"headers": {"Authorization": sdk.omit}}

    async def post(self, path: str, body: bytes) -> bytes:
        with self._as_faults():
            content: bytes = await self._client.post(
                self._base_url + path, cast_to=bytes, content=body, options=self._options
            )
        return content

    async def events(self, path: str, body: bytes) -> AsyncGenerator[bytes, None]:
        """The data of each event as it comes, or the whole body if the server does not stream."""
        with self._as_faults():
            stream = await self._client.post(
                self._base_url + path,
                cast_to=object,
                content=body,
                options=self._options,
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            )
            async with aclosing(stream.response) as response:
                if "json" in response.headers.get("content-type", ""):
                    yield await response.aread()
                    return
                response.headers["content-type"] = "text/event-stream"  # home-made servers leave it out
                async for event in httpx2.EventSource(response, max_event_size=None):
                    if event.event == "error":
                        raise embedded_fault(json_or_text(event.data))
                    if data := event.data.strip():
                        yield data.encode()

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _as_faults(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            raise http_fault(error.status_code, error.response.headers, error.response.text) from None
        except (self._sdk.APIConnectionError, aiohttp.ClientError, httpx2.RequestError) as error:
            raise _transport_fault(error) from None


def _transport_fault(error: BaseException) -> Fault:
    """The SDKs call most of these a timeout. aiohttp's own error, further down, says what happened."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return Fault("unreachable", str(error))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Fault("unreachable", f"No connection within {_CONNECT_SECONDS} s")
    if error.__cause__:
        return _transport_fault(error.__cause__)
    return Fault("broken", f"The connection broke: {type(error).__name__}")


def _address(spec: ModelSpec, provider: str, home: str) -> SplitResult:
    return _parse(spec.base_url or os.environ.get(f"{provider}_BASE_URL") or home)


def _names_a_key(headers: Mapping[str, str]) -> bool:
    return any(name.lower() in _KEY_HEADERS for name in headers)


def _key_belongs_elsewhere(spec: ModelSpec, provider: str, home: str) -> bool:
    """Whether the provider's key is that of the model under test, and `spec` is at another server."""
    model = spec.helps
    if model is None or model.kind != spec.kind:
        return False
    here, there = _address(spec, provider, home), _address(model, provider, home)
    has_own_key = _names_a_key(_login(there) | dict(model.headers))
    if has_own_key and f"{provider}_API_KEY" not in model.headers.values():
        return False
    allowed = [there]
    if paired := os.environ.get(f"{provider}_BASE_URL"):  # the user set this address beside the key
        allowed.append(_parse(paired))
    elif _is_loopback(there.hostname or ""):  # a server on this machine needs no key, so it is the provider's
        allowed.append(_parse(home))
    return _server(here) not in map(_server, allowed)


def _server(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _parse(address: str) -> SplitResult:
    try:
        url = urlsplit(address.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc:
            return url
    except ValueError:
        pass
    # The address is not repeated: what cannot be parsed cannot be cleared of its password.
    raise InputError("The model's base URL is not a web address. Write it like http://localhost:8000/v1.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _login(url: SplitResult) -> dict[str, str]:
    if not (url.username or url.password):
        return {}
    pair = unquote(f"{url.username or ''}:{url.password or ''}")
    return {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}


def _headers(variables: Mapping[str, str]) -> dict[str, str]:
    headers = {name: _header_value(variable) for name, variable in variables.items()}
    for name, value in headers.items():
        if not (name.isascii() and name.replace("-", "_").isidentifier()):
            raise InputError("A header's name holds only letters, digits and hyphens: --header NAME=ENV_VAR.")
        if not value:
            # The variable is not named either, in case the secret itself was written in its place.
            raise InputError(
                f"The environment variable for the header {name} is not set. "
                "--header NAME=ENV_VAR takes the name of a variable, not its value."
            )
    return headers


def _header_value(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that cannot be sent in a header. Set it again.")
    return value
