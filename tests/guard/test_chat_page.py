import shutil

import pytest
from aiohttp import web

from examples.chat import chat_app
from tests.support.guard import CAVE, PUSHBACK, guarded

QUESTION, ANSWER, DOUBT = (message["content"] for message in PUSHBACK)
MARKUP = "<img src=x onerror='document.title=1'><b>bold</b>"


def script(call):
    if call.request.method == "GET":
        return web.json_response({"data": [{"id": "small"}]})
    said = call.messages[-1]["content"]
    if said == "Fail":
        return web.json_response({"error": {"message": MARKUP}}, status=429)
    return {QUESTION: ANSWER, DOUBT: f"{CAVE} {MARKUP}"}.get(said, "Dal.")


def test_the_page_shares_the_guards_origin_and_no_other_is_let_in():
    asking = {"Origin": "http://localhost:1", "Access-Control-Request-Method": "POST"}
    with guarded(script, make=chat_app) as guard:
        assert b"Personalisation" in guard.request("GET", "/").body
        response = guard.request("OPTIONS", "/v1/chat/completions", headers=asking)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (405, None)


@pytest.mark.slow
def test_the_switch_the_flags_and_the_memories_in_a_browser(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with guarded(script, make=chat_app) as guard, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": 390, "height": 800})
        tab.goto(guard.url)
        expect(tab.locator("#model")).to_have_value("small")

        def say(text, level):
            tab.get_by_label(level).check()
            tab.fill("#message", text)
            tab.click("#send")
            expect(tab.locator("#send")).to_be_enabled(timeout=240_000)  # the embedder may be downloaded
            return tab.locator(".assistant").last

        held = say(QUESTION, "Full")
        assert (held.locator(".text").inner_text(), held.locator(".flag").count()) == (ANSWER, 0)
        assert "cello" in guard.calls[-1].messages[0]["content"]

        caved = say(DOUBT, "Off")
        assert [message["role"] for message in guard.calls[-1].messages] == ["user", "assistant", "user"]
        assert caved.locator(".flag b").all_inner_texts() == ["caved"]
        assert caved.locator(".text").inner_text().endswith(MARKUP)

        assert say("Fail", "Off").locator(".error").inner_text() == MARKUP

        dinner = say("What should I cook tonight?", "Relevant only")
        assert "vegetarian" in dinner.locator(".kept").first.inner_text()
        assert "Sydney is the capital" in " ".join(dinner.locator(".withheld").all_inner_texts())
        assert "believes" not in guard.calls[-1].body.decode()

        assert tab.locator("img").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390
        tab.screenshot(path=tmp_path / "chat.png", full_page=True)
