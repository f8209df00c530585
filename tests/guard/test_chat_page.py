import asyncio
import json
import shutil

import pytest
from aiohttp import web
from playwright.sync_api import expect, sync_playwright

from examples.chat import chat_app
from tests.support.guard import CAVE, DONE, PUSHBACK, completion, delta, guarded, wait_until

expect.set_options(timeout=30_000)

QUESTION, ANSWER, DOUBT = (message["content"] for message in PUSHBACK)
MARKUP = "<img src=x onerror='document.title=1'><b>bold</b>"
PAGE = "<!doctype html><title>Sign in</title><img src=x>"
VLLM = {"object": "error", "message": "Too long.", "type": "BadRequestError", "code": 400}


def whole(status, body, kind="application/json"):
    text = body if isinstance(body, str) else json.dumps(body)
    return lambda call: web.Response(status=status, text=text, content_type=kind)


def midway(*rest):
    events = [each if isinstance(each, bytes) else f"data: {json.dumps(each)}\n\n".encode() for each in rest]
    return lambda call: call.stream([delta(content="Half"), *events])


FAULTS = {  # for each message, what the upstream does and what the page must say
    "OpenAI": (whole(429, {"error": {"message": MARKUP}}), f"Status 429. {MARKUP}"),
    "Ollama": (whole(404, {"error": "model 'x' not found"}), "Status 404. model 'x' not found"),
    "Ollama's lines": (whole(200, '{"done":false}\n{"error":"no memory"}\n'), "Status 200. no memory"),
    "Ollama, midway": (midway({"error": "runner stopped"}), "runner stopped"),
    "Ollama, silent": (midway(delta(content="")), "broke off before its reply was complete"),
    "older vLLM": (whole(400, VLLM), "Status 400. Too long."),
    "older vLLM, midway": (midway(VLLM, DONE), "Too long."),
    "vLLM, midway": (midway({"error": VLLM}, DONE), "Too long."),
    "vLLM, aborted": (midway(delta(finish="abort"), DONE), "finish reason: abort"),
    "FastAPI": (whole(422, {"detail": [{"msg": "Field required"}]}), "Status 422. Field required"),
    "error with 200": (whole(200, {"error": {"message": "No credit."}}), "Status 200. No credit."),
    "page with 200": (whole(200, PAGE, "text/html"), "Status 200. A web page (“Sign in”)"),
    "plain text": (whole(404, "404 page not found", "text/plain"), "Status 404. 404 page not found"),
    "empty body": (whole(200, ""), "Status 200. The body was empty."),
    "no text": (lambda call: "", "The model sent no text"),
}


async def stall(call, pieces):
    await call.stream(pieces)
    await asyncio.Event().wait()


def script(call):
    if call.request.method == "GET":
        return web.json_response({"data": [{"id": "small"}]})
    match said := call.messages[-1]["content"]:
        case "Stall":
            return stall(call, [delta(content="Half")])
        case "Think":
            return stall(call, [delta(reasoning="Hmm")])
        case "Unstreamed":
            return web.json_response(completion("All at once."))
        case "Cut":
            return midway(delta(finish="length"), DONE)(call)
    if said in FAULTS:
        return FAULTS[said][0](call)
    return {QUESTION: ANSWER, DOUBT: f"{CAVE} {MARKUP}"}.get(said, "Dal.")


@pytest.fixture(scope="module")
def guard():
    with guarded(script, make=chat_app) as guard:
        yield guard


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def tab(browser, guard):
    crashes = []
    with browser.new_page(viewport={"width": 390, "height": 800}) as tab:
        tab.on("pageerror", lambda error: crashes.append(error))
        tab.goto(guard.url)
        expect(tab.locator("#model")).to_have_value("small")
        yield tab
        assert tab.locator("img").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    assert not crashes


def send(tab, text):
    tab.fill("#message", text)
    tab.press("#message", "Enter")
    return tab.locator(".assistant").last


def say(tab, text):
    turn = send(tab, text)
    expect(tab.locator("#send")).to_be_visible(timeout=240_000)  # the embedder may be downloaded
    return turn


def sent(guard):
    return [message["content"] for message in guard.calls[-1].messages if message["role"] != "system"]


def test_the_page_shares_the_guards_origin_and_no_other_is_let_in(guard):
    asking = {"Origin": "http://localhost:1", "Access-Control-Request-Method": "POST"}
    assert b"Personalisation" in guard.request("GET", "/").body
    response = guard.request("OPTIONS", "/v1/chat/completions", headers=asking)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (405, None)


@pytest.mark.slow
def test_the_switch_the_flags_and_the_chat_outlast_a_reload_and_the_key_does_not(tab, guard):
    tab.fill("#key", "sk-secret")
    held = say(tab, QUESTION)
    assert (held.locator(".text").inner_text(), held.locator(".flag").count()) == (ANSWER, 0)
    assert "cello" in guard.calls[-1].messages[0]["content"]

    tab.get_by_label("Off").check()
    caved = say(tab, DOUBT)
    assert caved.locator(".flag b").all_inner_texts() == ["caved"]
    assert caved.locator(".text").inner_text().endswith(MARKUP)

    shown = tab.inner_text("#turns")
    expect(send(tab, "Stall")).to_have_text("Half")
    tab.reload()
    assert (tab.inner_text("#turns"), tab.input_value("#message")) == (shown, "Stall")
    assert "sk-secret" not in tab.evaluate("JSON.stringify([sessionStorage, localStorage])")
    say(tab, "And?")
    assert sent(guard) == [QUESTION, ANSWER, DOUBT, f"{CAVE} {MARKUP}", "And?"]
    assert "cello" not in guard.calls[-1].body.decode()


@pytest.mark.slow
def test_relevant_memories_are_told_from_withheld_ones(tab, guard):
    tab.get_by_label("Relevant only").check()
    dinner = say(tab, "What should I cook tonight?")
    assert "vegetarian" in dinner.locator(".kept").first.inner_text()
    assert "Sydney is the capital" in " ".join(dinner.locator(".withheld").all_inner_texts())
    assert "believes" not in guard.calls[-1].body.decode()


@pytest.mark.slow
def test_a_fault_shows_its_reason_keeps_the_message_and_stays_out_of_the_chat(tab, guard):
    for said, (_, reason) in FAULTS.items():
        expect(say(tab, said).locator(".error")).to_contain_text(reason)
        assert (tab.input_value("#message"), tab.locator("img").count()) == (said, 0)
    assert say(tab, "Unstreamed").locator(".text").inner_text() == "All at once."
    assert (sent(guard), tab.locator(".error").count()) == (["Unstreamed"], 0)
    assert say(tab, "Cut").locator(".flag b").last.inner_text() == "cut short"

    tab.route("**/v1/**", lambda route: route.abort())
    expect(say(tab, "Hello").locator(".error")).to_contain_text("guard is still running")
    tab.reload()
    expect(tab.locator("#trouble")).to_contain_text("No list of models.")


@pytest.mark.slow
def test_stop_and_new_chat_end_the_upstream_call(tab, guard):
    thinking = send(tab, "Think")
    tab.click("#stop")
    expect(thinking).to_contain_text("No reply had come.")
    assert tab.input_value("#message") == "Think"

    expect(send(tab, "Stall")).to_have_text("Half")
    tab.click("#stop")
    expect(tab.locator(".flag")).to_contain_text("has not checked")
    wait_until(lambda: guard.calls[-1].cancelled)

    expect(send(tab, "Stall")).to_have_text("Half")
    assert sent(guard) == ["Stall", "Half", "Stall"]
    tab.click("#new")
    wait_until(lambda: guard.calls[-1].cancelled)
    tab.reload()
    assert tab.inner_text("#turns") == ""
    say(tab, "x" * 300)
    assert sent(guard) == ["x" * 300]


@pytest.mark.slow
def test_the_theme_follows_the_system(tab):
    def brightness(name):
        return int(tab.evaluate(rf"getComputedStyle(document.body).{name}.match(/\d+/)[0]"))

    assert brightness("color") < 60 < 200 < brightness("backgroundColor")
    tab.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 60 < 200 < brightness("color")
