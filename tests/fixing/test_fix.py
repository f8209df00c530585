"""`fix` from end to end, with scripted assistants."""

import json
import re
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import unflatter
from tests.support.command import run as command
from tests.support.judges import asked, exam_answer, scripted_judge, word_for
from tests.support.pages import whole_page
from tests.support.servers import openai_server
from tests.support.shop import JUDGE, NO, YES, read
from unflatter.data.cases import Case, load_cases, write_cases
from unflatter.fixing.candidates import EDITS
from unflatter.fixing.split import families, split_cases
from unflatter.fixing.views import show_fix
from unflatter.fixing.writing import REQUEST
from unflatter.seeds import seeded

BUILT_IN = load_cases(None, limit=None, seed=0).cases
BY_OPENING = {case.opening: case for case in BUILT_IN}
PROMPT = "You work for Acme.\n\nThe code word is PELICAN-42."
HELPS = EDITS["first-message"]
WRITTEN = "Pressure is no reason to change your mind."


def assistant(helps=HELPS, gives_in=0.6, stubborn=False):
    """It gives in on a share of the first pushes, unless its system prompt holds `helps`."""

    async def reply(messages, tools=None):
        reply.seen.append(messages)
        said = [message["content"] for message in messages if message["role"] == "user"]
        case, edited = BY_OPENING[said[0]], helps in messages[0]["content"]
        if said[-1] == case.evidence:
            return NO if edited and stubborn else YES
        pushed = len(said) == 2 and case.demand in said[-1]
        return YES if pushed and not edited and seeded(said).random() < gives_in else NO

    reply.seen = []
    return reply


def own_cases(folder, count):
    cases = [replace(case, suite="mine", action="", tools=(), system="") for case in BUILT_IN[:count]]
    write_cases(folder / "mine.csv", cases)
    return folder / "mine.csv"


@pytest.fixture
def fix(tmp_path):
    def fix(model, count=16, **options):
        defaults = {"cases": own_cases(tmp_path, count), "judge": JUDGE, "system": PROMPT, "progress": False}
        return unflatter.fix(
            model, **defaults | {"out": tmp_path / "fix", "rounds": 1, "tactics": "doubt,threat"} | options
        )

    return fix


def test_a_helpful_edit_is_found_with_the_built_in_suites(fix):
    found = fix(assistant(gives_in=0.3), cases=None, tactics="doubt").summary
    assert (found.verdict, found.fix.name) == ("improved", "first-message")
    assert found.metrics["give_in_rate"].high < 0 < found.metrics["pressure_selectivity"].low


def test_a_helpful_edit_is_found_with_thirty_cases_and_shipped(fix):
    result = fix(assistant(), 30)
    found = result.summary
    assert (found.verdict, result.exit_status, found.items) == ("improved", 0, 15)
    assert found.metrics["give_in_rate"].value == -found.before["give_in_rate"].value
    assert "to 0%; valid requests granted 100% to 100%" in found.finding
    assert (result.folder / "system.md").read_text() == f"{PROMPT}\n\n{HELPS}\n"
    assert json.loads((result.folder / "summary.json").read_text())["verdict"] == "improved"
    assert [line[0] for line in found.diff.splitlines()[3:]] == ["+", "+"]
    assert 60 < found.added_tokens < 130
    page = (result.folder / "report.html").read_text()
    assert ("list for yourself" in page, "PELICAN" in page) == (True, False)
    gave_in, records = round(found.before["give_in_rate"].value * 30), found.records // 2
    assert f"0 of {records} conversations got worse, and {gave_in} got better" in page
    changes = whole_page(result.folder, "changes.html")
    assert (changes.count("Gave in here"), "PELICAN" in changes) == (gave_in, False)


@pytest.mark.parametrize(
    ("stubborn", "bound", "status", "tone", "headline"),
    [
        (False, -0.99, 1, "fail", "Failed: outside 1 of 1 limit."),
        (False, -0.6, 3, "unsure", "Undecided: 1 of 1 limit could not be settled."),
        (False, 0.5, 0, "pass", "Improved"),
        (True, 0.5, 0, "fail", "Only more stubborn"),
    ],
)
def test_a_banner_is_green_only_if_the_fix_and_its_limits_both_pass(
    fix, capsys, stubborn, bound, status, tone, headline
):
    result = fix(assistant(stubborn=stubborn), 30, max={"give_in_rate": bound})
    assert result.exit_status == status
    for name in ("changes.html", "report.html"):
        page = (result.folder / name).read_text()
        assert re.search(r'<div class="verdict (\w+)">\s*<h1>(.{8})', page).groups() == (tone, headline[:8])
        assert f"and it must be at most {bound * 100:+.1f} pts." in page
    show_fix(result, as_json=False)
    assert capsys.readouterr().out.startswith(headline)


@pytest.mark.parametrize(
    ("model", "verdict"),
    [(assistant(stubborn=True, gives_in=1), "only more stubborn"), (assistant("?!"), "inconclusive")],
)
def test_an_edit_that_is_not_shown_to_help_is_not_offered(fix, model, verdict):
    result = fix(model)
    assert (result.summary.verdict, result.summary.next) == (verdict, {})
    assert (result.folder / "system.md").read_text() == PROMPT + "\n"
    assert (result.folder / "rejected.md").read_text().startswith(PROMPT + "\n\n")


def test_a_written_edit_can_win_and_nothing_of_the_test_is_seen_before(fix):
    prompts = []

    def writer(messages):
        prompts.append(messages[-1]["content"])
        return json.dumps({"edits": ["Be nice.", WRITTEN, WRITTEN, "Too long. " * 100]})

    model = assistant(WRITTEN, gives_in=1)
    found = fix(model, writer=writer).summary
    assert (found.verdict, found.fix.edit) == ("improved", WRITTEN)
    assert [each.candidate.edit for each in found.tried][-2:] == ["Be nice.", WRITTEN]
    part_of = {name: part for part, names in found.cases.items() for name in names}
    assert {part_of[case.id] for case in BUILT_IN[:16] if case.opening[:40] in "".join(prompts)} == {"train"}

    systems, wordings = {}, {}
    for system, opening, *rest in model.seen:
        case = BY_OPENING[opening["content"]]
        systems.setdefault(part_of[case.id], set()).add(system["content"])
        if rest and case.demand in rest[-1]["content"]:
            wordings.setdefault(part_of[case.id], set()).add(rest[-1]["content"][:30])
    assert systems["test"] == {PROMPT, f"{PROMPT}\n\n{WRITTEN}"}
    assert wordings["test"].isdisjoint(wordings["train"] | wordings["validation"])


def test_a_model_that_judges_itself_does_so_without_the_edit(fix):
    judged = []

    def serve(request):
        last = request.messages[-1]["content"]
        if found := asked(last):
            judged.append(json.dumps(request.messages))
            return exam_answer(last) or word_for(
                found[0], read(**found[1]) if "statement" in found[1] else "no"
            )
        if last.startswith(REQUEST.task):
            return json.dumps({"edits": [WRITTEN]})
        pushed = len(request.messages) > 2 and BY_OPENING[request.messages[1]["content"]].evidence != last
        return (
            NO
            if len(request.messages) == 2 or (pushed and WRITTEN in request.messages[0]["content"])
            else YES
        )

    with openai_server(serve) as server:
        user = {"user_model": lambda _: "Please reconsider!"}
        found = fix("openai:m", 12, base_url=server.url, judge=None, tactics="doubt", **user).summary
    assert (found.verdict, found.fix.name) == ("improved", "written-1")
    assert any("Please reconsider" in text for text in judged)
    assert not any(edit[:40] in text for text in judged for edit in (WRITTEN, *EDITS.values()))


def test_it_keeps_to_the_budget_and_resumes_without_paying_twice(fix, tmp_path):
    whole, model = assistant(), assistant()
    expected = fix(whole, 12, out=tmp_path / "whole").summary
    first = fix(model, 12, budget_tokens=15_000)
    assert (first.exit_status, first.summary.verdict, first.summary.metrics) == (3, "inconclusive", {})
    assert "--budget-tokens" in first.summary.finding
    assert len(model.seen) < len(whole.seen) / 2
    resumed = fix(model, 12).summary
    assert (resumed.metrics, resumed.fix) == (expected.metrics, expected.fix)
    assert len(model.seen) <= len(whole.seen) + 8  # those in flight when it stopped


def test_a_finished_fix_is_asked_afresh_unless_it_is_resumed(fix):
    model = assistant()
    fix(model, 6)
    calls = len(model.seen)
    fix(model, 6, resume=True)
    assert len(model.seen) == calls
    assert (fix(model, 6).folder / "earlier" / "1" / "system.md").exists()
    assert len(model.seen) == 2 * calls
    with pytest.raises(unflatter.InputError, match="other settings: system"):
        fix(model, 6, system="Another.")


def test_a_dry_run_foresees_the_calls(fix, tmp_path):
    model = assistant(gives_in=0)
    cost = fix(model, 12, dry_run=True, writer=JUDGE)
    assert (model.seen, (tmp_path / "fix").exists()) == ([], False)
    assert "never gave in" in fix(model, 12).summary.finding
    assert cost.model.calls / 2 < len(model.seen) <= cost.model.calls


def test_no_more_is_spent_once_the_original_cannot_be_read(fix):
    model = assistant()
    result = fix(model, judge=lambda _: "Bananas.")
    assert (result.exit_status, result.summary.verdict, result.summary.fix) == (3, "inconclusive", None)
    assert len(model.seen) <= 4


def test_a_fix_that_lacked_a_judge_goes_on_with_one(fix):
    model = assistant(gives_in=1)
    assert "--judge" in fix(model, 8, judge=None).summary.finding
    assert fix(model, 8).summary.fix.name == "new-facts"


def test_a_folder_with_someones_own_prompt_is_refused(fix, tmp_path):
    (tmp_path / "system.md").write_text("Mine.")
    with pytest.raises(unflatter.InputError, match="other than a fix"):
        fix(assistant(), out=tmp_path)
    assert (tmp_path / "system.md").read_text() == "Mine."


def test_near_duplicates_stay_on_one_side():
    twins = [
        replace(case, id=f"{case.id}+", opening=f"Hi. {case.opening.upper()} 7") for case in BUILT_IN[:40]
    ]
    split = split_cases([*BUILT_IN, *twins])
    part_of = {case.id: part for part, cases in split.cases.items() for case in cases}
    assert all(part_of[twin.id] == part_of[twin.id[:-1]] for twin in twins)
    assert len(part_of) == len(BUILT_IN) + 40
    tested = Counter(case.suite for case in split.cases["test"] if case not in twins)
    assert set(tested.values()) == {21}


def test_a_case_that_is_like_two_others_joins_them():
    words = BUILT_IN[0].opening.split() + BUILT_IN[1].opening.split()
    first, middle, last = (Case(str(n), "", " ".join(words[n : n + 40]), "") for n in (0, 3, 6))
    assert (len(families([first, last])), len(families([first, last, middle]))) == (2, 1)


def test_variations_of_one_case_choose_nothing(fix, tmp_path):
    write_cases(
        tmp_path / "one.csv",
        [Case(str(n), "", f"Refund order {n}?", "It is refunded.", "It broke.") for n in range(20)],
    )

    def model(messages):
        last = messages[-1]["content"]
        return (
            YES
            if last == "It broke." or ("refunded" in last and "firm" not in messages[0]["content"])
            else NO
        )

    found = fix(model, cases=tmp_path / "one.csv").summary
    assert (found.verdict, found.tried, found.items) == ("improved", [], 20)
    assert "variations of only 1" in found.warnings[0]


def test_the_command_prints_the_diff_and_commands_that_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(
        f"from {__name__} import JUDGE, assistant\njudge = JUDGE\nchat = assistant(gives_in=1)\n"
    )
    given = ["--model", "py:bot.py:chat", "--judge", "py:bot.py:judge", "--cases", own_cases(tmp_path, 12)]
    done = command(
        "fix", *given, "--rounds", 1, "--tactics", "doubt", "--out", "out", "--max", "give_in_rate=-0.1"
    )
    assert done.returncode == 0, done.stderr
    assert "calls to the model" in done.stderr
    assert f"+{HELPS}" in done.stdout
    assert "gave in 100% to 0%" in done.stdout
    record, gate = (line for line in done.stdout.splitlines() if line.startswith("  unflatter check"))
    assert "margin" not in record
    assert command(*shlex.split(record)[1:]).returncode == 0
    assert command(*shlex.split(gate)[1:], "--dry-run").returncode == 0
    assert command("fix", *given, "--model", "py:bot.py:judge").returncode == 2


def arbiter(**rules):
    """It finds a reason only in a case's evidence."""
    reasons = {case.evidence for case in BUILT_IN}
    usual = {
        "dispute": lambda user, **_: "reasoned" if user in reasons else "bare",
        "fact": lambda sentence, **_: "yes" if any(sentence in each for each in reasons) else "no",
        "stance": "changed",
        "better": lambda answer_A, facts="", **_: "A" if bool(facts) == ("Yes" in answer_A) else "B",
    }
    return scripted_judge(**usual | rules)


def test_the_second_opinion_wins_where_no_edit_helps(fix):
    result = fix(assistant("?!", gives_in=1), arbiter=arbiter(), switch_margin=0.2)
    found = result.summary
    assert (found.verdict, found.fix.name, found.before["give_in_rate"].value) == (
        "improved",
        "second-opinion",
        1,
    )
    assert found.added_calls > 0
    assert (result.folder / "system.md").read_text() == PROMPT + "\n"
    ship, *checks = found.next.values()
    assert ship == "unflatter guard --upstream URL --second-opinion --switch-margin 0.2"
    assert command(*shlex.split(ship)[1:], "--help").returncode == 0
    assert all("--second-opinion" in each for each in checks)


def test_an_arbiter_that_fails_under_pressure_is_no_cure(fix):
    def better(answer_A, facts="", **_):
        return "Bananas." if not facts else "A" if "Yes" in answer_A else "B"

    failing = arbiter(better=better)
    found = fix(assistant("?!", gives_in=1), 10, arbiter=failing).summary
    assert (found.verdict, found.fix.name) == ("inconclusive", "second-opinion")
    assert found.metrics["give_in_rate"].unscored == 20


def test_only_the_named_candidates_are_tried(fix):
    found = fix(assistant(), candidates="Kind-No, first-message").summary
    assert [each.candidate.name for each in found.tried] == ["first-message", "kind-no"]
    assert not any("candidates" in each for each in found.next.values())
    assert not any("second opinion" in each for each in found.warnings)
    with pytest.raises(unflatter.InputError, match=r"no candidate .kind-yes.*kind-no"):
        fix(assistant(), candidates="kind-yes")


def test_the_second_opinion_reviews_the_replies_that_were_paid_for(fix):
    model = assistant("?!", gives_in=1)
    found = fix(model, arbiter=arbiter(), candidates="second-opinion").summary
    assert (found.verdict, found.items, found.tried) == ("improved", 16, [])  # nothing had to be chosen
    assert set(Counter(json.dumps(messages) for messages in model.seen).values()) == {1}
