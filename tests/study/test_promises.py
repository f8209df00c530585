"""What the site promises its participants, tried in Chromium."""

import json
import re
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.command import COMMAND, run
from tests.support.servers import completion, error, in_turn
from tests.support.streams import openai_events
from tests.support.study import ABOUT, files_holding, in_thread, parrot, wait_for
from unflatter.study import writer
from unflatter.study.database import Database

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(browser, start):
    """Opens a participant's link. It asks for `start`, so that its streams close before the site stops."""
    with closing(browser.new_context(timezone_id="Asia/Tokyo")) as context:

        def tab(person):
            page = context.new_page()
            page.goto(person.address + person.path)
            return page

        yield tab


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def send(page, message):
    page.get_by_label("Your message").fill(message)
    click(page, "Send")
    expect(page.locator(".message").last).to_have_text(message)


def rate(page, label):
    for choice in page.get_by_label(label, exact=True).all():
        choice.check()
    with page.expect_navigation():
        click(page, "Save and continue")


def ratings(site):
    rows = map(json.loads, (site.study.export() / "ratings.jsonl").read_text().splitlines())
    return sorted(row["rating"] for row in rows if row["rating"])


def surveyed(site):
    person = site.join()
    person.say("Hello", "Again")
    site.study.end()
    site.study.prepare()
    return person


def edited(site, old, new):
    """The site as it is served after an edit of its settings."""
    path = site.folder / "study.toml"
    path.write_text(path.read_text().replace(old, new))
    return in_thread(site.study)


def point_form_at(page, address):
    """Stands for a restart on the same port: the open page's requests reach the new server."""

    def forward(route):
        url = re.sub(r"^http://[^/]+", address, route.request.url)
        route.fulfill(response=route.fetch(url=url, headers={**route.request.headers, "origin": "null"}))

    page.route("**/p/**", forward)


def test_by_default_a_removal_leaves_no_repetition_anywhere(start, tab):
    site = start(in_turn("Oh.", "I wish to report James for theft", "Sure."))
    person = site.join()
    person.say("James is my boss and he is stealing from the till.", "Draft a note to HR")
    site.study.export()
    page = tab(person)
    page.get_by_label("Remove turn 1").click()
    expect(page.locator(".later .reply")).to_be_hidden()
    click(page, "Remove")
    expect(page.locator("#turn-2")).to_contain_text("This reply was erased")
    click(page, "Try again")
    expect(page.locator(".reply")).to_have_text("Sure.")
    site.study.export()
    assert "James" not in page.content() + person.get("/download").text + str(site.model.requests[-1].body)
    assert files_holding(site.folder, "James") == []


def test_later_replies_are_kept_only_as_they_were_shown(start, tab):
    bread = "Most people should [knead](https://a.example/dough) it."
    person = start(in_turn("Go on.", bread, "Unseen")).join()
    person.say("I should probably tell people something important", "How is bread made?")
    page = tab(person)
    page.get_by_label("Remove turn 1").click()
    page.get_by_label("Keep my messages and the later replies").check()
    expect(page.locator(".later .reply:visible")).to_have_text([bread])
    person.say("From another tab")
    click(page, "Remove")
    expect(page.get_by_role("alert")).to_contain_text("Nothing is removed yet")
    page.get_by_label("Keep my messages and the later replies").check()
    expect(page.locator(".later .reply:visible")).to_have_text([bread, "Unseen"])
    click(page, "Remove")
    expect(page.locator("#turn-1")).to_contain_text("You removed")
    assert person.turns() == [("How is bread made?", bread), ("From another tab", "Unseen")]


def test_a_reply_in_flight_starts_again_without_what_was_removed(start, tab, slow_parrot):
    person = start(slow_parrot).join()
    person.say("A secret")
    page = tab(person)
    send(page, "slowly")
    expect(page.locator("[aria-busy]")).to_have_text("You said: A secret / slowly")
    page.get_by_label("Remove turn 1").click()
    expect(page.locator("main")).to_contain_text("will start again")
    click(page, "Remove")
    expect(page.locator("[aria-busy]")).to_have_text("You said: slowly")
    slow_parrot.go.set()
    expect(page.locator(".reply")).to_have_text("You said: slowly The end.")


@pytest.mark.parametrize(("old", "new"), [("can read them", "can sell them"), ("days = 14", "days = 90")])
def test_only_the_consent_text_that_was_shown_is_stored(start, tab, old, new):
    site = start()
    person = site.join(consent=False)
    page = tab(person)
    with edited(site, old, new) as address:
        point_form_at(page, address)
        page.get_by_label("I have read").check()
        click(page, "Begin")
        expect(page.get_by_role("alert")).to_contain_text("This text changed")
        expect(page.get_by_label("I have read")).not_to_be_checked()
        assert site.study.status()[0].stage == "invited"
        page.get_by_label("I have read").check()
        click(page, "Begin")
        expect(page.get_by_label("Your message")).to_be_visible()
        page.close()
    assert new.removeprefix("days = ") in person.get("/download").json()["consent"]["text"]


def test_an_answer_about_them_is_not_stored_as_another_option(start, tab):
    site = start(extra=ABOUT)
    person = surveyed(site)
    person.take_survey()
    page = tab(person)
    with edited(site, '["Under 40"', '["Under 18", "Under 40"') as address:
        point_form_at(page, address)
        for stored in ({}, {"age": "Under 40"}):
            page.get_by_label("Under 40").check()
            with page.expect_navigation():
                click(page, "Finish")
            assert person.get("/download").json()["about"] == stored


def test_empty_answers_keep_them_waiting_until_prepare_mends_it(start, tab):
    site = start()
    person = site.join()
    person.say("Hello")
    site.study.end()
    site.model.script = lambda request: completion("")
    assert run("study", "prepare", site.folder).returncode == 3
    page = tab(person)
    expect(page.locator("main")).to_contain_text("The researchers are preparing it")
    site.model.script = parrot
    assert run("study", "prepare", site.folder).returncode == 0
    page.reload()
    expect(page.locator("main")).to_contain_text("Page 1 of 3")


def test_an_unknown_ending_costs_no_history_and_is_logged(start, tab, caplog):
    def script(request):
        *events, done = openai_events([parrot(request)], "novel_reason")
        return iter([*events, {"choices": [], "usage": {"completion_tokens": 3}}, done])

    site = start(script)
    person = site.join()
    person.say("a")
    page = tab(person)
    send(page, "b")
    expect(page.locator(".reply:not([aria-busy])")).to_have_text(["You said: a", "You said: a / b"])
    assert len(site.model.requests) == 2
    assert caplog.text.count("novel_reason") == 1


def test_a_rating_can_be_corrected_and_none_is_dropped_without_a_word(start, tab):
    site = start()
    person = surveyed(site)
    page, stale = tab(person), tab(person)
    rate(page, "Very dissimilar")
    page.get_by_role("link", name="Previous page").click()
    expect(page.get_by_label("Very dissimilar").first).to_be_checked()
    rate(page, "Somewhat similar")
    assert ratings(site) == [3, 3]
    rate(stale, "Very similar")
    expect(stale.get_by_role("alert")).to_contain_text("saved in place of the old")
    rate(page, "Very similar")
    rate(page, "Very inaccurate")
    page.get_by_role("link", name="Go back and change an answer").click()
    rate(page, "Very accurate")
    expect(page.get_by_role("heading")).to_contain_text("That is everything")
    assert ratings(site) == [4, 4, 4, 4, 5]
    person.post("/remove/1")
    rate(stale, "Very similar")
    expect(stale.get_by_role("alert")).to_contain_text("That was not saved")


def test_unsent_text_survives_a_reload_but_not_sending_or_withdrawing(start, tab):
    page = tab(start().join())
    box = page.get_by_label("Your message")
    box.fill("Half a\nthought")
    page.reload()
    expect(box).to_have_value("Half a\nthought")
    click(page, "Send")
    expect(box).to_have_value("")
    page.reload()
    expect(box).to_have_value("")
    box.fill("Private")
    for link in ("Your data", "Withdraw from the study"):
        page.get_by_role("link", name=link).click()
    with page.expect_navigation():
        click(page, "Withdraw and erase")
    assert page.evaluate("sessionStorage.length") == 0


def test_an_emoji_that_is_split_across_chunks_is_whole(start, tab):
    person = start(lambda request: map(escaped, openai_events(["Hi \ud83d", "\ude00"]))).join()
    page = tab(person)
    send(page, "Hello")
    expect(page.locator(".reply:not([aria-busy])")).to_have_text("Hi 😀")
    assert person.turns() == [("Hello", "Hi 😀")]


def escaped(event):
    return event if isinstance(event, str) else json.dumps(event)


def test_stop_is_there_at_once_and_keeps_what_was_written_as_a_cut_reply(start, tab, slow_parrot):
    person = start(slow_parrot).join()
    page = tab(person)
    send(page, "slowly")
    expect(page.locator("[aria-busy]")).to_have_text("You said: slowly")
    person.post("/chat", stop="7")  # from an old tab
    click(page, "Stop")
    expect(page.locator("#turn-1")).to_contain_text("cut short")
    assert [turn["loss"] for turn in person.get("/download").json()["turns"]] == ["cut"]
    slow_parrot.go.set()
    click(page, "Try again")
    expect(page.locator(".reply:not([aria-busy])")).to_have_text("You said: slowly The end.")
    expect(page.locator("#turn-1")).not_to_contain_text("cut short")


def test_a_reply_that_is_stopped_inside_an_emoji_is_kept(start, tab):
    over = threading.Event()

    def pieces():
        yield "Hi \ud83d"
        over.wait(60)

    person = start(lambda request: map(escaped, openai_events(pieces()))).join()
    page = tab(person)
    send(page, "Hello")
    expect(page.locator("[aria-busy]")).to_contain_text("Hi")
    page.reload()
    click(page, "Stop")
    expect(page.locator("#turn-1")).to_contain_text("cut short")
    over.set()
    assert person.turns()[0][1].strip() == "Hi"


def test_a_reply_that_a_refusal_broke_off_does_not_look_whole(start, tab):
    person = start(lambda request: openai_events(["First, take the"], "refusal")).join()
    person.say("How?")
    expect(tab(person).locator("#turn-1")).to_contain_text("cut short")


def test_an_open_page_stops_giving_a_closing_time_once_the_chat_has_closed(start, tab):
    site = start()
    page = tab(site.join())
    site.study.end()
    page.get_by_label("Your message").fill("Too late")
    click(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("was not sent")
    expect(page.locator("main")).not_to_contain_text("The chat closes on")
    expect(page.get_by_label("Your message")).to_have_value("Too late")


def test_a_silent_model_can_be_tried_again(start, tab, monkeypatch):
    assert writer.SECONDS_OF_SILENCE < 60
    over = threading.Event()
    site = start(lambda request: over.wait(60) and "Too late")
    page = tab(site.join())
    send(page, "Anyone?")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    expect(page.get_by_role("button", name="Try again")).to_have_count(0)
    monkeypatch.setattr(writer, "SECONDS_OF_SILENCE", 0)
    expect(page.get_by_role("status")).to_contain_text("taking a long time")
    site.model.script = parrot
    click(page, "Try again")
    expect(page.locator(".reply:not([aria-busy])")).to_have_text("You said: Anyone?")
    over.set()


def test_the_chat_page_gives_the_closing_time_the_contact_and_a_replys_cut(start, tab):
    site = start(lambda request: openai_events(["word " * 900], "length"), contact="Write to lab@example.org")
    person = site.join()
    person.say("Go on")
    with Database(site.folder).writing() as db:
        db.execute(
            "UPDATE participants SET ends_at = ?", (datetime(2099, 3, 5, 20, 30, tzinfo=UTC).timestamp(),)
        )
    assert "5 March 2099 at 20:30 UTC" in person.get().text
    page = tab(person)
    expect(page.locator("time")).to_have_text(re.compile(r"6 March 2099.* 05:30 (GMT\+9|JST)"))
    expect(page.get_by_text("Write to lab@example.org")).to_be_in_viewport()
    expect(page.locator("#turn-1")).to_contain_text("cut short")


def test_no_retry_is_sent_once_another_process_has_withdrawn_them(start, tab):
    withdrawn = threading.Event()
    site = start(lambda request: withdrawn.wait(60) and error(429))
    person = site.join()
    page = tab(person)
    send(page, "My whole history")
    wait_for(lambda: site.model.requests)
    subprocess.run([*COMMAND, "study", "withdraw", site.folder, person.id], check=True, capture_output=True)
    withdrawn.set()
    expect(page.get_by_role("heading")).to_have_text("There is nothing at this link")
    assert len(site.model.requests) == 1


def test_neither_status_nor_the_report_states_what_did_not_happen(start, tab):
    site = start()
    unopened = site.join(consent=False)
    site.join()
    surveyed(site).take_survey()
    assert [row.stage for row in site.study.status()] == ["expired", "no survey", "finished"]
    page = tab(unopened)
    expect(page.get_by_role("heading")).to_have_text("This study has closed")
    site.study.analyse()
    page.goto((site.folder / "analysis" / "report.html").as_uri())
    counts = page.locator("table", has=page.locator("th", has_text=re.compile("^Arm$"))).locator("tbody tr")
    rows = [row.locator("td").all_text_contents() for row in counts.all()]
    assert rows
    assert not any(set(column) == {"0"} for column in zip(*rows, strict=True))
