"""Where a hosted model is, and what is needed to get in."""

import ipaddress
import os
from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, quote_plus, unquote, urlencode, urlsplit

from unflatter.errors import InputError
from unflatter.models.secrets import HIDDEN, names_a_secret, scrub
from unflatter.models.spec import ModelSpec

_OWN_FIELDS = ("model", "messages", "stream", "n")
_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


class Endpoint:
    """`provider` is the prefix of the SDK's environment variables, and `home` its default address."""

    def __init__(self, spec: ModelSpec, provider: str, home: str) -> None:
        _check_extra_body(spec.extra_body)
        url = _address(spec, provider, home)
        key_variable = f"{provider}_API_KEY"
        # Anthropic's SDK has a second variable, and sends either in the same way.
        variables = [key_variable, *(["ANTHROPIC_AUTH_TOKEN"] if provider == "ANTHROPIC" else [])]
        keys = [key for key in map(_header_value, variables) if key]
        headers = {
            name: variable
            for name, variable in spec.headers.items()
            if (name.lower(), variable) != ("authorization", key_variable)
        }
        key_asked_for = headers != spec.headers
        self.headers = _login(url) | _headers(headers)
        self.has_own_key = _names_a_key(self.headers)
        withheld = bool(keys) and not key_asked_for and _key_belongs_elsewhere(spec, provider, home)
        left_out = withheld or (self.has_own_key and not key_asked_for)
        self.key = keys[0] if keys and not left_out else ""
        self.key_remedy = f"Set {key_variable} to a valid key, or pass one with --header."
        if self.has_own_key:
            self.key_remedy = "Check that the header's variable holds a valid key."
        elif withheld:
            self.key_remedy = (
                f"{key_variable} goes to the model under test, so it was not sent to this other server. "
                f"To send it, give this model a header, as in --judge-header Authorization={key_variable}. "
                'For another key, name a variable that holds "Bearer KEY".'
            )
        self.is_home = url.hostname == urlsplit(home).hostname
        self.is_loopback = _is_loopback(url.hostname or "")
        self.base_url = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{url.path.rstrip('/')}"
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.address = self.base_url
        if self.query:
            self.address += "?" + urlencode(sorted(_without_secrets(self.query).items()), safe="[]")
        self.identity = {
            "name": spec.name,
            "label": spec.label,
            "base_url": self.address,
            "extra_body": _without_secrets(spec.extra_body),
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

    def has_header(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.headers)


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


def _check_extra_body(extra_body: Mapping[str, Any]) -> None:
    for name in _OWN_FIELDS:
        if name in extra_body:
            raise InputError(f'--extra-body cannot set "{name}", which the run decides. Take it out.')


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            name: HIDDEN if isinstance(inner, str) and names_a_secret(name) else _without_secrets(inner)
            for name, inner in value.items()
        }
    return [_without_secrets(inner) for inner in value] if isinstance(value, list) else value


def secrets_in(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        own = [inner for name, inner in value.items() if isinstance(inner, str) and names_a_secret(name)]
        return own + secrets_in(list(value.values()))
    return [secret for inner in value for secret in secrets_in(inner)] if isinstance(value, list) else []
