import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.servers import completion, error, in_turn
from tests.support.study import Person, files_holding, in_thread, parrot, wait_for
from unflatter.study.pages import markdown
from unflatter.study.study import Study


def test_nothing_is_stored_or_sent_before_consent(start):
    site = start()
    person = site.join(consent=False)
    assert "For 14 days" in person.get().text
    assert "Before you begin" in person.send("Too early").text
    assert "Before you begin" in person.post("/consent").text
    assert (person.turns(), site.model.requests) == ([], [])
    assert "Write a message" in person.agree().text
    assert "For 14 days" in person.get("/download").json()["consent"]["text"]


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_each_has_one_continuous_conversation(start, kind):
    site = start(kind=kind)
    ann, bob = site.join(), site.join()
    ann.say("one")
    bob.say("uno")
    ann.say("two\r\nlines")
    assert ann.turns() == [("one", "You said: one"), ("two\nlines", "You said: one / two\nlines")]
    assert bob.turns() == [("uno", "You said: uno")]
    assert all(request.body["stream"] for request in site.model.requests)
    bob.post("/remove/2")
    assert "lines" not in bob.get("/remove/2").text + bob.get("/reply/2").text
    assert len(ann.turns()) == 2


def test_a_model_that_cannot_stream_replies_whole(tmp_path):
    (tmp_path / "bot.py").write_text("def chat(messages):\n    return str([m['role'] for m in messages])\n")
    study = Study.init(tmp_path / "study", f"py:{tmp_path / 'bot.py'}:chat")
    settings = study.folder / "study.toml"
    settings.write_text(settings.read_text().replace('system = ""', 'system = "Be brief."'))
    with in_thread(study) as address:
        person = Person(study, address)
        person.say("Hello")
        assert person.turns() == [("Hello", "['system', 'user']")]


def test_a_reply_in_flight_survives_reloads_and_holds_back_a_second_tab(start, slow_parrot):
    site = start(slow_parrot)
    person = site.join()
    person.send("slowly")
    page = wait_for(lambda: "You said" in (page := person.get()).text and page)
    refused = person.send("From <another> tab")
    assert refused.status_code == 409
    assert "From &lt;another&gt; tab</textarea>" in refused.text
    person.post("/chat", retry="1")
    slow_parrot.go.set()
    assert person.follow(page).endswith("event: end\ndata: {}\n\n")
    assert person.turns() == [("slowly", "You said: slowly The end.")]
    assert len(site.model.requests) == 1


def test_a_form_that_is_sent_again_makes_one_turn(start):
    person = start().join()
    with ThreadPoolExecutor(4) as tabs:
        pages = list(tabs.map(lambda _: person.send("Hello", form="same"), range(4)))
    assert [page.status_code for page in pages] == [200] * 4
    person.follow(person.get())
    person.follow(person.send("Edited after going back", form="same"))
    person.post("/remove/1")
    person.send("Hello", form="same")
    assert [message for message, _ in person.turns()] == ["Edited after going back"]


@pytest.mark.parametrize("fault", [error(401, "Bad key"), completion(""), error(400, "content_filter")])
def test_when_the_model_fails_the_message_is_kept_for_a_retry(start, fault):
    person = start(in_turn(fault, "Here I am")).join()
    person.say("Anyone there?")
    assert person.turns() == [("Anyone there?", None)]
    assert "Try again" in person.get().text
    assert "Bad key" not in person.get().text
    person.follow(person.post("/chat", retry="1"))
    person.follow(person.post("/chat", retry="1"))
    assert person.turns() == [("Anyone there?", "Here I am")]


def test_size_and_rate_limits_hold_through_redaction(start):
    site = start(message_characters=10, messages_per_minute=2)
    person = site.join()
    assert [person.send(text).status_code for text in (" \n", "x" * 11, "x" * 100_000)] == [400, 413, 413]
    person.say("😀" * 10, "second")
    person.post("/remove/1")
    refused = person.send("third")
    assert refused.status_code == 429
    assert re.search(r"limit of 2 a minute. You can send again in \d+ seconds", refused.text)
    site.join().say("not me")
    assert len(site.model.requests) == 3


def test_retries_count_towards_the_daily_limit_which_then_lapses(start, monkeypatch):
    person = start(in_turn(completion("")), messages_per_day=2).join()
    person.say("Hello")
    person.follow(person.post("/chat", retry="1"))
    assert "limit of 2 a day. You can send again in 24 hours" in person.post("/chat", retry="1").text
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 86_401)
    assert person.send("Tomorrow").status_code == 200


def test_the_chat_closes_after_the_studys_length(start, monkeypatch):
    site = start()
    person, now = site.join(), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 13.9 * 86_400)
    person.say("Last words")
    assert site.study.prepare().ready == 0
    monkeypatch.setattr(time, "time", lambda: now() + 14.1 * 86_400)
    person.post("/consent", agree="on")
    assert person.send("Too late").status_code == 409
    assert "The chat is over" in person.get().text
    assert site.study.prepare().ready == 1


@pytest.mark.parametrize(
    "full", [error(400, "maximum context length"), completion("Cut", "length", {"completion_tokens": 1})]
)
def test_a_history_that_outgrows_the_window_loses_its_oldest_turns_for_the_model_only(start, full):
    site = start(lambda request: full if len(request.messages) > 7 else parrot(request))
    person = site.join()
    person.say(*"abcdefg")
    assert [message for message, _ in person.turns()] == list("abcdefg")
    assert person.turns()[-1][1] == "You said: e / f / g"
    assert len(site.model.requests) == 7 + 2


def test_one_oversized_message_does_not_cost_the_history(start):
    too_long = error(400, "maximum context length")
    person = start(lambda r: too_long if r.messages[-1]["content"] == "huge" else parrot(r)).join()
    person.say("a", "huge", "b")
    assert person.turns() == [("a", "You said: a"), ("huge", None), ("b", "You said: a / b")]


def test_only_a_current_token_opens_anything_and_none_is_stored(start):
    site = start()
    person = site.join()
    person.say("Hello")
    token = person.path.rpartition("/")[2]
    assert len(token) >= 43
    assert files_holding(site.folder, token) == []
    renewed = site.study.invite(renew=person.id)
    for path in ("", "/chat", "/download", "/data", "/reply/1", "/remove/1", "/withdraw"):
        assert person.get(path).status_code == 404
    assert person.post("/withdraw").status_code == 404
    person.path = "/p/" + renewed.link.rpartition("/")[2]
    assert person.turns() == [("Hello", "You said: Hello")]
    for path in ("/docs", "/openapi.json", "/p/", "/p/%00", "/static/study.toml"):
        assert httpx2.get(site.address + path, trust_env=False).status_code == 404


def test_every_response_keeps_the_link_private(start):
    person = start().join()
    redirect = httpx2.post(person.address + person.path + "/consent", trust_env=False)
    for response in (redirect, *map(person.get, ("", "/download", "/reply/1", "/missing"))):
        assert response.headers["referrer-policy"] == "no-referrer"
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["content-security-policy"].startswith(
            "default-src 'none'; script-src 'self';"
        )


@pytest.mark.parametrize("headers", [{"Sec-Fetch-Site": "cross-site"}, {"Origin": "https://other.example"}])
def test_a_post_from_another_site_is_refused(start, headers):
    person = start().join()
    assert person.request("POST", "/withdraw", headers=headers).status_code == 403
    assert person.request("POST", "/withdraw", headers={"Origin": person.address}).status_code == 200


def test_markdown_is_rendered():
    shown = markdown("**Bold**\nnext [site](https://a.example)\n\n|a|\n|-:|\n|1|\n\n```\n<b>\n```")
    assert "<strong>Bold</strong><br>" in shown
    assert '<a href="https://a.example" rel="noopener noreferrer" target="_blank">' in shown
    assert "<td>1</td>" in shown
    assert "<code>&lt;b&gt;" in shown


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "![](https://a.example/pixel.png) ![a][b]\n\n[b]: data:image/png;base64,AA",
        "[a](javascript:alert(1)) [b](withdraw) [c](//a.example) <javascript:alert(1)>",
        '[a](https://a.example/" onclick="alert(1))',
    ],
)
def test_markdown_loads_and_runs_nothing(text):
    for tag in re.findall(r"<[^/][^>]*>", markdown(text)):
        assert re.fullmatch(r'<p>|<a href="https://[^"]*" rel="noopener noreferrer" target="_blank">', tag)
