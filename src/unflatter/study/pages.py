"""Pages as HTML, in which people's and models' own tags stay text, and the visit that asks for one."""

import asyncio
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from unflatter.study.database import Database
from unflatter.study.participants import Participant, home_of, with_token
from unflatter.study.settings import StudySettings
from unflatter.study.turns import Refusal, too_long
from unflatter.study.writer import ReplyWriter

_BYTES_A_CHARACTER = 12  # four of UTF-8, each written as %XX
_SPARE_BYTES = 65_536


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Relative links are refused too: they would lead to the participant's own pages."""
        return bool(re.match(r"https?://|mailto:", url, re.IGNORECASE))


# An image would be fetched without a click, and could carry the conversation away in its address.
_MARKDOWN = _Markdown("js-default", {"html": False}).disable("image")


def markdown(text: str, *, breaks: bool = True) -> Markup:
    """`breaks` keeps single line ends, as chat replies expect."""
    tokens = _MARKDOWN.parse(text)
    for token in [*tokens, *(child for parent in tokens for child in parent.children or ())]:
        token.attrs.pop("style", None)  # a column's alignment, which the content policy would block
        if token.type == "link_open":
            token.attrs |= {"rel": "noopener noreferrer", "target": "_blank"}
        if token.type == "softbreak" and breaks:
            token.type = "hardbreak"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _moment(seconds: float) -> Markup:
    """In UTC, which the page's script turns into the reader's own time."""
    at = datetime.fromtimestamp(seconds, UTC)
    return Markup(f'<time datetime="{at:%Y-%m-%dT%H:%MZ}">{at.day} {at:%B %Y at %H:%M} UTC</time>')


_TEMPLATES = Environment(
    loader=PackageLoader("unflatter.study"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"markdown": markdown, "moment": _moment}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)


@dataclass(frozen=True)
class _Visit:
    who: Participant
    home: str
    form: dict[str, str]
    settings: StudySettings
    database: Database
    writer: ReplyWriter

    async def page(self, template: str, status: int = 200, **values: object) -> Response:
        """Rendered off the event loop, since a fortnight of Markdown would hold up everyone's streams."""
        values |= {"who": self.who, "home": self.home, "settings": self.settings}
        return HTMLResponse(await asyncio.to_thread(render, template, **values), status)

    def go(self, path: str = "") -> Response:
        return RedirectResponse(self.home + path, 303)


async def _visit(token: str, request: Request) -> _Visit:
    site = request.app.state
    form = await _read_form(request, site.settings)  # first, so that `who` is fresh when it is used
    with site.database.reading() as db:
        who = with_token(db, token)
    if not who:
        raise HTTPException(404)
    return _Visit(who, home_of(token), form, site.settings, site.database, site.writer)


Visit = Annotated[_Visit, Depends(_visit)]


async def _read_form(request: Request, settings: StudySettings) -> dict[str, str]:
    """A post's fields, if it comes from this site and is not too large."""
    if request.method != "POST":
        return {}
    if not _from_this_site(request, settings.address):
        raise Refusal(403, "That was sent from another site, so it was ignored.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > settings.limits.message_characters * _BYTES_A_CHARACTER + _SPARE_BYTES:
            raise too_long(settings.limits)
    fields = parse_qsl(body.decode(errors="replace"))
    return {name: value.replace("\r\n", "\n").replace("\0", "").strip() for name, value in fields}


def _from_this_site(request: Request, address: str) -> bool:
    """A second defence: another site cannot know the token in the first place."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin", "null")  # which our own forms send, under no-referrer
    return origin in ("null", address) or origin.partition("://")[2] == request.headers.get("host")
