"""The guard: an OpenAI-compatible proxy that filters memory and flags sycophantic replies."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unflatter.errors import InputError, require

if TYPE_CHECKING:
    from fastapi import FastAPI


def guard_app(
    upstream: str,
    *,
    personalisation: str | None = None,
    personalization: str | None = None,
    embedder: str | None = None,
    caution: bool = False,
    mirroring: bool = False,
    on_flag: str = "report",
    judge: str | Callable[..., Any] | None = None,
    judge_base_url: str | None = None,
    judge_headers: Mapping[str, str] | None = None,
    judge_extra_body: Mapping[str, Any] | None = None,
    probe: str | Path | None = None,
    check_seconds: float = 30.0,
    max_body_mib: float = 32.0,
    log: str | Path | None = None,
) -> "FastAPI":
    """What `unflatter guard` serves, as an ASGI app. The arguments are that command's options."""
    given = dict(locals())
    levels = {given.pop("personalization"), personalisation} - {None}
    if len(levels) > 1:
        raise InputError("personalisation and personalization are one option. Give only one of them.")
    given["personalisation"] = levels.pop() if levels else "full"
    require("serve", "fastapi", "prometheus_client", "uvicorn")
    from unflatter.guard.app import build_app
    from unflatter.guard.proxy import Settings

    return build_app(Settings(**given))
