"""The web application: the participants' routes, the pages that need no link, and every page's headers."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unflatter.errors import InputError
from unflatter.study.database import Database
from unflatter.study.pages import render
from unflatter.study.routes import router
from unflatter.study.settings import StudySettings
from unflatter.study.turns import Refusal
from unflatter.study.writer import ReplyWriter

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # The address is the participant's key, so it goes to no other site, cache or index.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Robots-Tag": "noindex, nofollow",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_NOT_FOUND = (
    "Check that you copied the whole link from your invitation. If you have withdrawn, your link no longer "
    "works and your data has been erased."
)
_WITHDRAWN = (
    "Your conversation and your survey answers have been erased from this site, and your link no longer "
    "works. Thank you for your time."
)


def create_site(database: Database, settings: StudySettings) -> ASGIApp:
    writer = ReplyWriter(database, settings, settings.model.open(database.folder))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await writer.close()

    def notice(heading: str, text: str, status: int = 200) -> Response:
        gone = status in (200, 404)  # these pages are all that someone sees once they have withdrawn
        page = render("notice", heading=heading, text=text, settings=settings, who=None, gone=gone)
        return HTMLResponse(page, status)

    # A trace would hold the address, and so the token.
    app = FastAPI(openapi_url=None, lifespan=lifespan, telemetry={"exclude": lambda _: True})
    app.state.database, app.state.settings, app.state.writer = database, settings, writer
    app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))

    @app.get("/")
    async def front() -> Response:
        return notice(
            "This study is by invitation", "To take part, open the private link that you were sent."
        )

    @app.get("/withdrawn")
    async def withdrawn() -> Response:
        return notice("You have withdrawn", _WITHDRAWN)

    @app.exception_handler(HTTPException)
    async def not_found(_: Request, error: HTTPException) -> Response:
        return notice("There is nothing at this link", _NOT_FOUND, error.status_code)

    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return notice("That did not go through", str(refusal), refusal.status)

    @app.exception_handler(ClientDisconnect)
    async def left(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=400)

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    async def cannot_store(_: Request, error: Exception) -> Response:
        logging.getLogger("unflatter").error("%s", error)
        return notice("Something went wrong", "The site could not finish that. Please try again later.", 503)

    return _with_headers(app)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def protected(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return protected
