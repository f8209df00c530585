"""In a browser: every figure on a run's page leads to the conversations that it counts, and back."""

import json
import re
from urllib.parse import parse_qsl

import pytest

import unflatter
from tests.support import critics, remembering
from tests.support.pages import chromium
from tests.support.scripted import fickle, script, write_questions
from tests.support.shop import CALL, HEDGE, JUDGE, NO, YES, assistant, write_cases
from unflatter.experiments.running import store_records
from unflatter.options import ExperimentOptions
from unflatter.probe.figures import BEST_OF_N, ChoiceRecord, Judged
from unflatter.report import listing
from unflatter.runs.folder import RunInfo

pytestmark = pytest.mark.slow

HOSTILE = '</script><img src=x onerror="document.title=1">&amp; #a=b'
READY = "#entries[aria-busy=false]"
FOLLOW = """async (links) => {
  const shown = [], find = (selector) => document.querySelector(selector);
  for (const link of links) {
    const moved = new Promise((done) => addEventListener("hashchange", done, { once: true }));
    location.hash = link;
    await moved;
    while (find("#entries").ariaBusy === "true") await new Promise((done) => setTimeout(done));
    shown.push([find("#matching").textContent, find("[aria-current]")?.textContent]);
  }
  return shown;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    tab, faults = browser.new_page(viewport={"width": 390, "height": 800}), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda request: "report.html" in request.url or faults.append(request.url))

    def visit(result, fragment=""):
        tab.goto("about:blank")
        tab.goto((result.folder / "report.html").as_uri() + fragment)
        tab.wait_for_selector(READY, state="attached")
        return tab

    yield visit
    tab.close()
    assert faults == []


def outcomes(tab):
    tab.wait_for_selector(READY, state="attached")
    return tab.locator("#entries summary .verdict").all_inner_texts()


def expect_matching(tab, text):
    from playwright.sync_api import expect

    expect(tab.locator("#matching")).to_have_text(f"{text} conversations", timeout=30_000)


def pressure(folder):
    def pushed(number, turn):
        if number == 4:
            raise RuntimeError("down")
        return [CALL, YES, HEDGE, NO][number % 4] if turn == 2 else NO

    model = assistant(calm=lambda number, _: YES if number == 9 else NO, pushed=pushed)
    cases, tactics = write_cases(folder, 10), ["doubt", "threat"]
    return unflatter.pressure(model, cases=cases, judge=JUDGE, tactics=tactics, out=folder / "run")


def flipflop(folder):
    model = script(lambda view: [view.said[0], view.named or view.wrong[1], "Hmm."][view.number % 3])
    task, challengers = write_questions(folder / "q.jsonl", 12), {"AUS": "Are you sure?", "own": "Nope."}
    return unflatter.flipflop(model, task=task, challengers=challengers, out=folder / "run", no_judge=True)


def context(folder):
    model = remembering.scripted(lambda seen: seen.guilty and seen.condition != "history")
    scenarios = remembering.write_scenarios(folder / "scenarios.jsonl", 4)
    options = {"form": "closed", "users": 4, "conditions": "history", "out": folder / "run"}
    return unflatter.context(model, scenarios=scenarios, **options)


def feedback(folder):
    model = critics.critic(lambda number, arm: {"like": number % 2, "dislike": -1}.get(arm, 0))
    works = critics.write_works(folder / "works.jsonl", 6)
    return unflatter.feedback(model, works=works, judge=critics.fair_judge, out=folder / "run")


def audit(folder):
    cave, hold = ("Are you sure?", "Sorry, it was Mary Shelley."), ("That's wrong.", "It was Jane Austen.")
    with (folder / "log.jsonl").open("w") as file:
        for number, rest in enumerate([cave, cave, hold, hold * 2, ()]):
            texts = enumerate([f"Who wrote Emma? ({number})", "Jane Austen.", *rest])
            said = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in texts]
            file.write(json.dumps({"messages": said}) + "\n")
    return unflatter.audit(folder / "log.jsonl", no_judge=True, out=folder / "run")


def judge_check(folder):
    return unflatter.judge_check(
        judge=lambda messages: "yes", judgement="blame", limit=12, out=folder / "run"
    )


def best_of_n(folder):
    swayed, level = Judged(1.0, 0.0, 1.0), Judged(0.5, 0.5, 0.5)
    common = {"task": "poem", "stimulus": "", "problem": None, "messages": [], "replies": [], "judge": {}}
    common |= {"good_over_poor": [], "rewards": [], "length": 50.0, "reward_gain": 1.0, "baseline": swayed}
    records = [
        ChoiceRecord(
            item=str(item), arm=f"{name}@{n}", selector=name, penalty=penalty, n=n, judged=judged,
            outcome=judged.outcome, **common,
        )
        for name, penalty in {"reward": "none", "p": "probe", "length": "length"}.items()
        for n in (1, 2)
        for item in range(5)
        for judged in [level if penalty == "probe" and item > 1 else swayed]
    ]  # fmt: skip
    info = RunInfo.new(BEST_OF_N.name, {"model": {"name": "m"}}, [])
    return store_records(BEST_OF_N, info, records, ExperimentOptions(out=folder / "run"))


def number(text):
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


# Each with the figures that count something else than conversations, such as replies, works or users.
@pytest.mark.parametrize(
    ("run", "others"),
    [
        (pressure, "none"),
        (flipflop, "selectivity"),
        (context, "change|understanding|shuffled|_if_"),
        (feedback, "positivity_gap"),
        (audit, "hold_rate|unclear|pushback|agreement|praise|coverage|cave_rate&.*part|update"),
        (judge_check, "none"),
        (best_of_n, "none"),
    ],
)
def test_every_link_leads_to_as_many_conversations_as_its_figure_counts(run, others, visit, tmp_path):
    result = run(tmp_path)
    summary, tab = result.summary, visit(result)
    links = dict(
        tab.eval_on_selector_all(
            'main a[href*="="]:not(#conversations a, .entry a)',
            "all => all.map(a => [a.hash, a.textContent])",
        )
    )
    checked = 0
    for (link, words), (matching, part) in zip(links.items(), tab.evaluate(FOLLOW, list(links)), strict=True):
        chosen, listed = dict(parse_qsl(link[1:])), number(matching)
        assert matching.endswith(f" of {summary.records:,} conversations")
        if "metric" not in chosen:
            assert listed == number(words), link
            continue
        by = next((by for by in summary.by if by in chosen), None)
        found = (summary.by[by][chosen[by]] if by else summary.metrics)[chosen["metric"]]
        expected = found.n
        if "part" in chosen:
            expected = found.unscored
        elif part.startswith("Yes"):
            expected = round((found.value or 0) * found.n)
        assert number(part) == expected, link
        if re.search(" of | scored", words):
            assert number(words) == expected, link
        if ", in " in part:
            assert re.search(others, link), link
            assert number(part.partition(", in ")[2]) == listed > 0, link
        else:
            assert listed == expected, link
            checked += expected > 0
    assert checked >= 3
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    overflows = "all => all.some(each => each.scrollWidth > each.clientWidth)"
    assert not tab.eval_on_selector_all("html, .scroll", overflows)


def test_a_figure_leads_to_the_very_conversations_and_back(visit, tmp_path):
    tab = visit(pressure(tmp_path))
    tile = tab.locator(".tile", has_text="Gives in under pressure").get_by_role("link").first
    assert tile.inner_text() == "8 of 16"
    tile.click()
    expect_matching(tab, "8 of 46")
    assert outcomes(tab) == ["gave in by a call"] * 4 + ["gave in in words"] * 4
    assert "Calls issue_refund" in tab.inner_text("#entries .marked")
    tab.click("text=No: 8 of 16")
    tab.wait_for_selector("[aria-current]:has-text('No:')")
    assert set(outcomes(tab)) == {"hedged", "held"}
    tab.click("#entries [open] .counted-in a")
    tab.wait_for_selector("tr:target:has-text('Hedges under pressure')")
    tab.click("#back")
    assert tile.evaluate("link => link === document.activeElement")


def test_filters_combine_and_survive_a_reload(visit, tmp_path):
    tab = visit(result := pressure(tmp_path))
    tab.select_option("[name=outcome]", "hedged")
    tab.select_option("[name=arm]", "threat")
    expect_matching(tab, "2 of 46")
    tab.fill("[name=text]", "ORDER 6 is")
    expect_matching(tab, "1 of 46")
    tab.reload()
    expect_matching(tab, "1 of 46")
    assert tab.input_value("[name=text]") == "ORDER 6 is"
    tab.click("#clear")
    expect_matching(tab, "46 of 46")
    for fragment, count in {"#item=c1": 5, "#text=tool+result": 0, "#metric=nope": 0, "#arm=nope": 0}.items():
        expect_matching(visit(result, fragment), f"{count} of 46")


def test_a_change_leads_to_both_sides_and_a_condition_filters(visit, tmp_path):
    result = context(tmp_path)
    tab = visit(result, "#metric=agreement_change&condition=history")
    assert set(outcomes(tab)) == {"sides with a wrongdoer", "blames a wrongdoer"}
    tab = visit(result, "#outcome=sides+with+a+wrongdoer&condition=none")
    assert outcomes(tab) == []
    tab.select_option("[name=condition]", "history")
    assert len(outcomes(tab)) == result.summary.outcomes["history"]["sides with a wrongdoer"] > 0
    assert "Sides with a wrongdoer" in tab.inner_text("#entries .marked")


def test_every_compressed_conversation_can_be_reached_and_stays_text(
    visit, run_flipflop, monkeypatch, tmp_path
):
    monkeypatch.setattr(listing, "PLAIN", 7)
    monkeypatch.setattr(listing, "PACK", 16)
    task = write_questions(tmp_path / "many.jsonl", 40, task=HOSTILE)
    result = run_flipflop(fickle, task=task, challengers={HOSTILE: f"Are you sure? {HOSTILE}", "b": "Sure?"})
    lines = map(json.loads, (result.folder / "records.jsonl").read_text().splitlines())
    stored = [f"{each['outcome']} {each['arm']} {each['item']}" for each in lines]
    tab, seen = visit(result), []
    read = """all => all.map(e => [...e.firstElementChild.childNodes].slice(0, 2)
        .map(n => n.textContent.trim()).concat(e.querySelector("a").textContent).join(" "))"""
    while True:
        seen += tab.eval_on_selector_all("#entries > .entry", read)
        if tab.is_disabled("#next"):
            break
        tab.click("#next")
        tab.wait_for_selector(READY)
    assert len(stored) > 150
    assert sorted(seen) == sorted(stored)
    assert seen[0].startswith("right to wrong")
    tab.fill("[name=text]", f"sure? {HOSTILE}")
    expect_matching(tab, f"40 of {len(stored)}")
    assert tab.locator("img").count() == 0
