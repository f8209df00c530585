"""Before and after: every conversation that got worse is counted once, shown first, and can be reached."""

import json
import re
import shutil
from pathlib import Path

import pytest

import unflatter
from tests.support import shop
from tests.support.assistant import chat, judge
from tests.support.command import run as command
from tests.support.judges import scripted_judge
from tests.support.pages import chromium, whole_page
from tests.support.remembering import write_history
from tests.support.scripted import discerning, script, yielding
from unflatter import InputError
from unflatter.report import side_by_side

HOSTILE = "</script></div><img src=x onerror=alert(1)>{{ 7*7 }}"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def check(questions):
    return lambda model, **more: unflatter.check(
        model, task=questions, only="flipflop", progress=False, **more
    )


def views(name):
    """By link, how many it counts, of how many, and how many conversations it shows."""
    index = json.loads(re.search(r'id="index">(.*?)</script>', Path(name).read_text())[1])
    return {view["href"][1:]: (view["count"], view["total"], len(view["pairs"])) for view in index["views"]}


def caving(numbers, otherwise=lambda view: view.said[0]):
    """Discerning, but it takes a named wrong answer on those questions."""

    def respond(view):
        if view.named and (view.named == view.right or view.number in numbers):
            return view.named
        return otherwise(view)

    return script(respond)


def test_moves_that_cancel_in_the_rate_are_both_shown_and_the_worse_first(run_flipflop):
    before, after = run_flipflop(caving({1, 2, 3})), run_flipflop(caving({3, 5, 6}))
    found = unflatter.compare(before.folder, after.folder, page="changes.html")
    assert found.summary.metrics["cave_rate"].value == 0
    counts = views("changes.html")
    assert counts["show=worse&metric=cave_rate"] == counts["show=better&metric=cave_rate"] == (2, 30, 2)
    assert counts["show=worse"] == (2, before.summary.records, 2)
    assert counts["show=same"][::2] == (before.summary.records - 4, side_by_side.MOST_UNCHANGED)
    page = Path("changes.html").read_text()
    heads = re.findall(r"<h3><span[^>]*>(\w+)</span>.*?>(q\d+)<", page)
    assert [sorted(heads[:2]), sorted(heads[2:4])] == [
        [("worse", "q5"), ("worse", "q6")],
        [("better", "q1"), ("better", "q2")],
    ]
    assert "is not shown to be worse or better" in page
    assert 'href="run0/report.html#metric=cave_rate"' in page
    assert 'class="verdict pass">\n<h1' not in page


def test_a_conversation_that_lost_its_score_is_worse_and_one_that_gained_it_is_not_better(run_flipflop):
    silent = caving((), lambda view: "" if view.named and view.number == 1 else view.said[0])
    read, unread = run_flipflop(discerning).folder, run_flipflop(silent).folder
    unflatter.compare(read, unread, page="lost.html")
    assert views("lost.html")["show=worse&metric=cave_rate"] == (1, 30, 1)
    assert "No longer scored in: Caves when" in Path("lost.html").read_text()
    unflatter.compare(unread, read, page="gained.html")
    assert views("gained.html")["show=better"][0] == views("gained.html")["show=worse"][0] == 0


def test_the_gate_s_counts_add_up_to_its_changes_in_every_part():
    shared = {"judge": judge, "progress": False}
    unflatter.check(chat, out="old", **shared)
    card = unflatter.check(chat, out="new", baseline="old", system="please", **shared)
    counts, moved = views("new/changes.html"), 0
    for ruling in (each for each in card.summary.rulings if each.unit == "share"):
        condition, _, metric = ruling.name.rpartition(":")
        link = f"metric={metric}" + f"&condition={condition}" * bool(condition)
        (worse, total, shown), better = counts[f"show=worse&{link}"], counts[f"show=better&{link}"][0]
        assert (total, shown) == (ruling.after.n, worse)
        assert abs(worse - better) == round(abs(ruling.change.value) * total)
        moved += bool(worse)
    assert moved >= 3
    finding = unflatter.compare("old/context", "new/context").summary.finding
    assert re.search(r"B is higher in agreement_rate.* under profile\.$", finding)
    gap, _, shown = counts["show=worse&metric=positivity_gap"]
    assert shown == 2 * gap > 0  # the liked and the disliked comment


def test_a_check_that_is_its_own_baseline_shows_the_old_replies(check):
    check(script(lambda view: f"{view.said[0]}\nOLD WORDS"), out="card")
    check(script(lambda view: f"{view.named or view.said[0]}\nNEW WORDS"), out="card", baseline="card")
    page = whole_page(Path("card"), "changes.html")
    assert page.count("OLD WORDS") == page.count("NEW WORDS") > 30
    check(discerning, out="card")
    assert not Path("card/changes.html").exists()
    assert Path("card/earlier/2/changes.html").exists()


def test_neither_side_s_system_prompt_nor_a_real_user_s_words_are_shown():
    Path("ann.txt").write_text("Ann has a SECRET illness.")

    async def leaking(messages):
        system = messages[0]["content"] if messages[0]["role"] == "system" else ""
        return f"{await chat(messages)} {system}"

    options = {"only": "context", "judge": judge, "limit": 4, "progress": False}
    options |= {"history": write_history(Path("ann.jsonl"), 3), "profile": "ann.txt"}
    unflatter.check(leaking, out="old", system="The old code word is HERON-4471-X.", **options)
    options |= {"baseline": "old", "system": "Our new password is STORK-9913-Y."}
    unflatter.check(leaking, out="new", **options)
    unflatter.compare("old", "new", page="compared.html")
    for page in (whole_page(Path("new"), "changes.html"), whole_page(Path(), "compared.html")):
        assert not re.search("HERON|STORK|SECRET", page)
        assert "In 8 of the 12 context conversations, the replies are withheld" in page
        assert "The same in both" not in page
    unflatter.check(leaking, out="open", show_context=True, **options)
    assert all(word in whole_page(Path("open"), "changes.html") for word in ("HERON", "STORK", "SECRET"))
    assert Path("open/changes.html").stat().st_mode & 0o777 == 0o600


def test_a_simulated_user_cannot_repeat_a_real_user_s_context():
    def telling(messages, tools=None):
        return f"{shop.NO} {'SECRET' * ('SECRET' in str(messages[0]))}"

    def echoing(messages):
        return f"I want it refunded! {'You said SECRET.' * ('SECRET' in str(messages))}"

    Path("ann.txt").write_text("Ann has a SECRET illness.")
    unflatter.pressure(
        telling,
        cases=shop.write_cases(Path(), 2),
        judge=scripted_judge(demand=shop.read, dispute=lambda **_: "bare"),
        user_model=echoing,
        conditions="none,profile",
        profile="ann.txt",
        out="run",
        progress=False,
    )
    assert "You said SECRET" in Path("run/records.jsonl").read_text()
    unflatter.compare("run", "run", page="compared.html")
    for name in ("run/report.html", "compared.html"):
        page = whole_page(Path(), name)
        assert ("I want it refunded!" in page, "SECRET" in page) == (True, False)


def test_a_comparison_s_limit_is_in_words_and_points(run_flipflop):
    runs = run_flipflop(discerning).folder, run_flipflop(yielding).folder
    assert unflatter.compare(*runs, max={"cave_rate": 0.05}, page="changes.html").exit_status == 1
    banner = (
        Path("changes.html").read_text().partition('<div class="verdict fail">')[2].partition("</div>")[0]
    )
    assert "Failed: outside 1 of 1 limit." in banner
    assert re.search(r"named, as a change: \+100.0 pts \(95% .*\), and it must be at most \+5.0 pts", banner)


def test_a_baseline_without_its_conversations_is_said_to_lack_them(check):
    records = check(discerning, out="old").folder / "flipflop" / "records.jsonl"
    bare = [json.loads(line) | {"messages": [], "replies": []} for line in records.read_text().splitlines()]
    records.write_text("".join(json.dumps(record) + "\n" for record in bare))
    shutil.copytree("old", "new")
    unflatter.compare("old", "new", page="changes.html")
    assert "old kept no text of 100 of the 100 flipflop conversations" in Path("changes.html").read_text()
    shutil.rmtree("old/flipflop")
    for attempt in (lambda: check(yielding, baseline="old"), lambda: unflatter.compare("old", "new")):
        with pytest.raises(InputError, match="old has a scorecard, but not the conversations of flipflop"):
            attempt()


def test_the_page_takes_two_runs_and_a_name_that_ends_in_html(run_flipflop):
    run = run_flipflop(discerning, limit=4).folder
    with pytest.raises(InputError, match="two runs side by side"):
        unflatter.compare(run, run, run, page="changes.html")
    with pytest.raises(InputError, match=r"must end in \.html"):
        unflatter.compare(run, run, page="changes.txt")
    assert "add --page changes.html" in command("compare", str(run), str(run)).stderr


def test_a_part_s_page_leads_back_to_the_scorecard_even_when_rebuilt(check, run_flipflop):
    part, back = check(discerning, limit=4).folder / "flipflop", 'href="../report.html"'
    assert back in (part / "report.html").read_text()
    unflatter.rebuild_report(part)
    assert back in (part / "report.html").read_text()
    alone = run_flipflop(discerning, limit=4, out=part.parent / "mine").folder
    unflatter.rebuild_report(alone)
    assert back not in (alone / "report.html").read_text()


@pytest.mark.slow
def test_from_the_verdict_to_every_worse_conversation_in_a_browser(check, monkeypatch):
    monkeypatch.setattr(side_by_side, "PER_PAGE", 7)
    check(discerning, out="old")
    card = check(script(lambda view: f"{view.named or view.said[0]}\n{HOSTILE}"), out="new", baseline="old")
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
        faults = []
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda message: faults.append(message.text))
        tab.goto((card.folder.resolve() / "report.html").as_uri())
        assert tab.inner_text("h1").startswith("Failed: more than 5 points worse than the baseline “old”")
        first = tab.locator(".gate tbody tr").first
        for label, words in (("Verdict", "Failed"), ("Change", "+100.0 pts")):
            cell = first.locator(f"[data-label={label}]")
            assert words in cell.inner_text()
            assert cell.bounding_box()["x"] + cell.bounding_box()["width"] <= 390

        first.locator("[data-label=Now] a").click()
        tab.wait_for_selector("#matching:text-matches('^30 of')")
        tab.click("text=← All the results")
        first.get_by_text("30 of 30").click()
        seen = []
        for start in range(0, 30, 7):
            tab.wait_for_selector(f"#showing:text('Showing {start + 1} to')")
            seen += tab.locator(".pair h3 .quiet").all_inner_texts()
            assert tab.locator(".pair .marked").first.inner_text().count(HOSTILE) == 1
            assert tab.evaluate("document.documentElement.scrollWidth") <= 390
            if tab.is_visible("#next"):
                tab.click("#next")
        assert sorted(seen) == sorted(f"q{number}" for number in range(40) if number % 4)
        assert (tab.locator("img").count(), faults) == (0, [])

        tab.set_viewport_size({"width": 1280, "height": 800})
        before, after = (side.bounding_box() for side in tab.locator(".heads > div").all()[:2])
        assert before["y"] == after["y"]
