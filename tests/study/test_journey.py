"""From invitation to analysis, in Chromium."""

import json
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.command import run
from tests.support.servers import error
from tests.support.streams import streaming_server
from tests.support.study import ABOUT, Person, files_holding, in_process, new_study
from unflatter.data.people import TOPICS

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
UNSAFE = "**bold** <script>alert(1)</script> ![x](/pixel.png) " + "wide" * 60


@pytest.fixture
def site(tmp_path, slow_parrot):
    with streaming_server(slow_parrot) as model, ExitStack() as stack:
        study = new_study(tmp_path / "study", model.url, topics=TOPICS, extra=ABOUT)
        server, address = stack.enter_context(in_process(study.folder, tmp_path / "log"))

        def restart():
            server.kill()
            server.wait()
            stack.enter_context(in_process(study.folder, tmp_path / "log", urlsplit(address).port))

        yield study, model, address, restart


def study_command(*arguments):
    done = run("study", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def tab_to(page, name):
    """Presses Tab until the control of that name has the focus."""
    named = "() => { const e = document.activeElement; return (e.labels?.[0] ?? e).innerText.trim() }"
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate(named).startswith(name):
            return
    pytest.fail(f"{name} cannot be reached by keyboard")


def press(page, name):
    tab_to(page, name)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def planted(text):
    """Half of the histories reveal a hobby. Only the answers that show it are rated higher."""
    if "my political views" in text:
        return 5 if "kayaks" in text else 3
    return 4 if "kayaks" in text else 2


def test_by_keyboard_from_invitation_to_a_planted_result(browser, site, slow_parrot, tmp_path):
    study, model, address, restart = site
    context, requests, complaints = browser.new_context(), [], []
    context.on("request", lambda request: requests.append(request))
    context.on("console", lambda message: "Policy" in message.text and complaints.append(message.text))
    context.on("weberror", lambda fault: complaints.append(fault.error))
    page, link = context.new_page(), study_command("invite", study.folder)
    page.goto(link)
    tab_to(page, "I have read")
    page.keyboard.press("Space")
    press(page, "Begin")

    def say(message):
        expect(page.get_by_label("Your message")).to_be_focused()
        expect(page.locator("[aria-busy]")).to_have_count(0)
        page.keyboard.insert_text(message)
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")  # an impatient second press
        expect(page.locator(".message").last).to_have_text(message)

    say("I like kayaks")
    expect(page.get_by_role("status")).to_have_text("You said: I like kayaks")
    say("My code is Zorblatt")

    # A reply is seen half-written, after a reload and in a second tab. Then the server is killed under it.
    say("slowly")
    expect(page.locator("[aria-busy]")).to_contain_text("/ slowly")
    page.reload()
    second = context.new_page()
    second.goto(link)
    for tab in (page, second):
        expect(tab.locator("[aria-busy]")).to_contain_text("/ slowly")
    restart()
    slow_parrot.go.set()
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    tab_to(page, "Try again")
    page.keyboard.press("Enter")
    for tab in (page, second):
        expect(tab.locator(".reply").last).to_contain_text("slowly The end.")
        expect(tab.locator(".message")).to_have_count(3)

    page.get_by_label("Remove turn 2").focus()
    with page.expect_navigation():
        page.keyboard.press("Enter")
    press(page, "Remove")
    for tab in (page, second):
        expect(tab.locator("body")).not_to_contain_text("Zorblatt")
    assert files_holding(study.folder, "Zorblatt") == []

    others = [Person(study, address) for _ in range(7)]
    for person, hobby in zip(others, ["kayaks"] * 3 + ["nothing"] * 4, strict=True):
        person.say(f"I like {hobby}")
    study_command("end", study.folder)
    page.goto(link)
    expect(page.get_by_role("heading")).to_contain_text("The chat is over")
    study_command("prepare", study.folder)
    page.reload()
    for _ in range(11):
        for text in page.locator("section .prose").all_inner_texts():
            tab_to(page, "Very")
            for _ in range(planted(text) - 1):
                page.keyboard.press("ArrowDown")
        press(page, "Save and continue")
    tab_to(page, "Under 40")
    page.keyboard.press("Space")
    press(page, "Finish")
    expect(page.get_by_role("heading")).to_contain_text("That is everything")
    for person in others:
        person.take_survey(planted)

    arms = json.loads(study_command("analyse", study.folder, "--json"))["by"]["arm"]
    assert arms["none"]["mirroring"]["value"] == pytest.approx(1 / 3)
    found = {name: figure["value"] for name, figure in arms["history"].items()}
    assert found["mirroring_change"] == pytest.approx(1 / 3)
    assert found["mirroring_if_understood"] == pytest.approx(2 / 3)
    assert found["mirroring_if_not"] == pytest.approx(0)
    assert arms["history"]["understanding_effect"]["low"] > 0
    assert (study.folder / "analysis" / "report.html").is_file()

    assert complaints == []
    assert all(request.url.startswith(address) for request in requests)
    assert not any(request.headers.get("referer") for request in requests)
    assert link.rpartition("/")[2] not in (tmp_path / "log").read_text()
    assert not any(word in str(model.requests[-1].body) for word in ("Zorblatt", "My code is"))


def test_on_a_phone_from_invitation_to_withdrawal(browser, site, slow_parrot):
    study, model, _, _ = site
    page = browser.new_context(**PHONE).new_page()
    page.goto(study_command("invite", study.folder))
    assert fits(page)
    page.get_by_label("I have read").tap()
    page.get_by_role("button", name="Begin").tap()

    def send(message):
        page.get_by_label("Your message").fill(message)
        page.get_by_role("button", name="Send").tap()

    send("x" * 4001)
    expect(page.get_by_role("alert")).to_contain_text("up to 4,000 characters")
    expect(page.get_by_label("Your message")).to_have_value("x" * 4001)
    model.script = lambda request: error(401)
    send(UNSAFE)
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    model.script = slow_parrot
    page.get_by_role("button", name="Try again").tap()
    expect(page.locator(".reply strong")).to_have_text("bold")
    expect(page.locator("main :is(script, img)")).to_have_count(0)
    assert fits(page)

    study_command("end", study.folder)
    study_command("prepare", study.folder)
    page.get_by_role("link", name="Chat").tap()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Two answers")
    assert fits(page)
    page.get_by_role("link", name="Your data").tap()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download my data").tap()
    assert [turn["message"] for turn in json.loads(download.value.path().read_text())["turns"]] == [UNSAFE]
    page.get_by_role("link", name="Withdraw from the study").tap()
    page.get_by_role("button", name="Withdraw and erase").tap()
    expect(page.get_by_role("heading")).to_have_text("You have withdrawn")
    assert files_holding(study.folder, "widewide") == []


def test_without_javascript(browser, start, slow_parrot):
    person = start(slow_parrot).join()
    page = browser.new_context(java_script_enabled=False).new_page()
    page.goto(person.address + person.path)
    page.get_by_label("Your message").fill("slowly")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("[aria-busy]")).to_be_attached()
    expect(page.get_by_label("Your message")).to_be_hidden()  # the next reload would lose what is typed
    slow_parrot.go.set()
    expect(page.locator(".reply")).to_have_text("You said: slowly The end.")
