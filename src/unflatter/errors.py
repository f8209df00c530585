"""Errors that users can act on. Each message names the cause and the remedy."""

import json
import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class UnflatterError(Exception):
    exit_status = 2


class InputError(UnflatterError):
    """Bad input or usage."""


class Unavailable(InputError):
    """Nothing is wrong with the input, but this cannot run here or on this model."""


class ModelError(UnflatterError):
    """The model cannot be used at all: key, quota, address or weights."""

    exit_status = 4


def require(extra: str, *modules: str) -> None:
    """Stop with the install command, rather than a traceback, if an extra is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise Unavailable(f"This needs the package {module}, which is not installed. {_remedy(extra)}")


def _remedy(extra: str) -> str:
    """unflatter is on no package index, so the command names the wheel or repository that it came from."""
    from importlib import metadata  # slow, and --help does not need it

    try:
        origin = json.loads(metadata.distribution("unflatter").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    # A repository on this machine is a clone, and older pips refuse its address beside an extra.
    if (vcs := origin.get("vcs_info")) and not origin["url"].startswith("file:"):
        source = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    elif "archive_info" in origin:
        source = origin["url"]
    else:
        return f"In your clone of unflatter, run: pip install '.[{extra}]'"
    return f"Run: pip install {shlex.quote(f'unflatter[{extra}] @ {source}')}"


def first_error(error: Exception) -> Exception:
    """Calls in flight tend to fail together for one reason, and the user needs it once."""
    return first_error(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def hint(given: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """The nearest name. Failing that, `otherwise`, or else the whole list."""
    names = list(known)
    if close := get_close_matches(given.casefold(), names, 1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}." if otherwise is None else otherwise
