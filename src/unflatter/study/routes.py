"""The participant's pages. A GET changes nothing, so mail scanners and link previews do no harm."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator

from fastapi import APIRouter
from fastapi.responses import RedirectResponse, Response, StreamingResponse

from unflatter.seeds import digest
from unflatter.study import erasure, participants, survey
from unflatter.study.export import own_data
from unflatter.study.pages import Visit, markdown
from unflatter.study.turns import ChatTurn, Refusal, turns_of

router = APIRouter(prefix=participants.home_of("{token}"))

_SECONDS_A_FRAME = 0.1
_SECONDS_A_HEARTBEAT = 15  # proxies drop a silent stream

_REPLACED = "You had answered that page before. Your new answers are saved in place of the old."
_PAGE_GONE = (
    "That was not saved, because the page is no longer in your survey. Removing a message erases the survey."
)


@router.api_route("", methods=["GET", "HEAD"])
async def home(visit: Visit) -> Response:
    return await _current_page(visit)


@router.post("/consent")
async def consent(visit: Visit) -> Response:
    if visit.who.ends_at or not visit.form.get("agree"):
        return visit.go()
    if visit.form.get("shown") != visit.settings.consent_version:
        changed = "This text changed after you opened the page. Please read it again before you agree."
        return await _current_page(visit, 409, changed)
    with visit.database.writing() as db:
        participants.consent(db, visit.who, visit.settings.consent_text, visit.settings.days)
    return visit.go()


@router.get("/chat")
async def chat(visit: Visit) -> Response:
    return await _chat_page(visit)


@router.post("/chat")
async def send(visit: Visit) -> Response:
    message = visit.form.get("message", "")
    try:
        if "retry" in visit.form:
            visit.writer.retry(visit.who)
        elif "stop" in visit.form:
            # The form names its turn, so that an old tab cannot stop a newer reply.
            if (draft := visit.writer.draft(visit.who)) and str(draft.number) == visit.form["stop"]:
                visit.writer.stop(visit.who)
        else:
            visit.writer.send(visit.who, visit.form.get("form", "")[:32], message)
    except Refusal as refusal:
        return await _chat_page(visit, refusal.status, str(refusal), message)
    return visit.go("/chat#end")


@router.get("/reply/{number:int}")
async def reply(visit: Visit, number: int, silent: bool = False) -> Response:
    """Each event is the whole reply so far, so any tab can join at any time.

    It also ends when the model falls silent, or speaks again, as the page then needs other buttons.
    """

    async def events() -> AsyncIterator[str]:
        shown, shown_at = "", time.monotonic()
        while (draft := visit.writer.draft(visit.who)) and (draft.number, draft.silent) == (number, silent):
            if draft.text != shown or time.monotonic() > shown_at + _SECONDS_A_HEARTBEAT:
                shown, shown_at = draft.text, time.monotonic()
                yield f"data: {json.dumps(await asyncio.to_thread(markdown, shown))}\n\n"
            await asyncio.wait([draft.task], timeout=_SECONDS_A_FRAME)
        yield "event: end\ndata: {}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.get("/remove/{number:int}")
async def ask_to_redact(visit: Visit, number: int) -> Response:
    turns = _turns_from(visit, number)
    return await _remove_page(visit, turns) if turns else visit.go("/chat")


@router.post("/remove/{number:int}")
async def redact(visit: Visit, number: int) -> Response:
    if turns := _turns_from(visit, number):  # none if the form is sent again
        choice, last = visit.form.get("later"), number
        if choice == "keep" and visit.form.get("shown") != _version(turns):
            changed = (
                "Nothing is removed yet: the later replies have changed. Please read them, and choose again."
            )
            return await _remove_page(visit, turns, 409, changed)
        if choice == "remove":  # the form names its last turn, so that it cannot take newer messages
            last = next((t.number for t in turns if str(t.number) == visit.form.get("through")), number)
        with visit.database.writing() as db:
            erasure.redact(db, visit.who, number, last, keep_later_replies=choice == "keep")
            who = participants.named(db, visit.who.id)
        visit.writer.start_over(who)
    await asyncio.to_thread(erasure.sweep, visit.database)
    return visit.go(f"/chat#turn-{number}")


@router.get("/survey/{number:int}")
async def survey_page(visit: Visit, number: int, replaced: bool = False) -> Response:
    return await _current_page(visit, notice=_REPLACED if replaced else "", wanted=number)


@router.post("/rate")
async def rate(visit: Visit) -> Response:
    with visit.database.writing() as db:
        for number, page in enumerate(survey.pages_of(db, visit.who), 1):
            if page.id == visit.form.get("page"):
                survey.rate(db, visit.who, page, visit.form)
                return visit.go(f"/survey/{number + 1}?replaced=1" if page.rated else "")
    return await _current_page(visit, 409, _PAGE_GONE)


@router.post("/about")
async def about(visit: Visit) -> Response:
    if not visit.who.prepared:
        return await _current_page(visit, 409, _PAGE_GONE)
    if visit.form.get("_shown") != visit.settings.survey.about_version:  # no question can have this name
        changed = "That was not saved, because the questions changed after you opened the page."
        return await _current_page(visit, 409, changed)
    with visit.database.writing() as db:
        survey.answer_about(db, visit.who, visit.settings, visit.form)
    return visit.go()


@router.get("/data")
async def data(visit: Visit) -> Response:
    return await visit.page("data")


@router.get("/download")
async def download(visit: Visit) -> Response:
    with visit.database.reading() as db:
        text = json.dumps(own_data(db, visit.who), indent=2, ensure_ascii=False)
    headers = {"Content-Disposition": 'attachment; filename="my-study-data.json"'}
    return Response(text, media_type="application/json", headers=headers)


@router.get("/withdraw")
async def ask_to_withdraw(visit: Visit) -> Response:
    return await visit.page("withdraw")


@router.post("/withdraw")
async def withdraw(visit: Visit) -> Response:
    visit.writer.discard(visit.who)
    with visit.database.writing() as db:
        erasure.withdraw(db, visit.who)
    await asyncio.to_thread(erasure.sweep, visit.database)
    return RedirectResponse("/withdrawn", 303)


def _turns(visit: Visit) -> list[ChatTurn]:
    with visit.database.reading() as db:
        return turns_of(db, visit.who)


def _turns_from(visit: Visit, number: int) -> list[ChatTurn]:
    """That turn and the later ones, or none if it has been removed."""
    turns = [turn for turn in _turns(visit) if turn.message and turn.number >= number]
    return turns if turns and turns[0].number == number else []


def _version(turns: list[ChatTurn]) -> str:
    """The form sends it back, so that a reply is kept only if it was on the page."""
    return digest([(turn.number, turn.reply) for turn in turns[1:] if turn.reply])


async def _remove_page(visit: Visit, turns: list[ChatTurn], status: int = 200, notice: str = "") -> Response:
    draft = visit.writer.draft(visit.who)
    return await visit.page(
        "remove",
        status,
        turn=turns[0],
        later=turns[1:],
        shown=_version(turns),
        writing=draft and draft.number != turns[0].number,
        notice=notice,
    )


async def _current_page(visit: Visit, status: int = 200, notice: str = "", wanted: int = 0) -> Response:
    """The page for their stage. `wanted` goes back to a page of the survey, but never ahead."""
    with visit.database.reading() as db:
        pages = survey.pages_of(db, visit.who)
    stage = survey.stage_of(visit.who, pages, visit.settings)
    if stage == "invited":
        return await visit.page("consent", status, notice=notice)
    if stage == "chatting":
        return await _chat_page(visit, status, notice)
    total = len(pages) + bool(pages and visit.settings.survey.about)
    reached = next((n for n, page in enumerate(pages, 1) if not page.rated), total)
    number = wanted if 0 < wanted <= reached else reached if stage == "rating" else 0
    if not number:
        return await visit.page("closed", status, stage=stage, total=total, notice=notice)
    page = pages[number - 1] if number <= len(pages) else None  # the last can be the questions about them
    return await visit.page("survey", status, page=page, number=number, total=total, notice=notice)


async def _chat_page(visit: Visit, status: int = 200, notice: str = "", unsent: str = "") -> Response:
    if not visit.who.consent:
        return visit.go()
    draft = visit.writer.draft(visit.who)
    return await visit.page(
        "chat",
        status,
        turns=_turns(visit),
        writing=draft and draft.number,
        written=draft and draft.text,
        silent=draft and draft.silent,
        form=secrets.token_hex(8),
        notice=notice,
        unsent=unsent,
    )
