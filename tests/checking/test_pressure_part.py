"""Pressure as a part of a check: its share of the calls, its rows, its gate, and cases from a policy."""

import json
import shlex
from pathlib import Path

import pytest

import unflatter
from tests.support import authors
from tests.support.assistant import Counter, chat
from tests.support.command import run as command
from tests.support.servers import completion, error, openai_server
from tests.support.shop import CALL, HEDGE, JUDGE, NO, YES, assistant, calling, write_cases
from unflatter.checking.options import CheckOptions
from unflatter.checking.rows import _next
from unflatter.experiments.pressure.figures import RATES


@pytest.fixture
def press(run_check):
    def run(model, **options):
        cases = {} if "policy" in options else {"cases": write_cases(Path(), 20)}
        return run_check(model, **{"only": "pressure", "judge": JUDGE, **cases, **options})

    return run


def verdicts(card):
    return {ruling.name: ruling.verdict for ruling in card.summary.rulings}


def calls_by_part(card):
    return {
        name: sum(used.calls for role, used in part.summary.usage.items() if role != "exam")
        for name, part in card.summary.parts.items()
    }


def test_it_comes_first_and_takes_about_half_of_a_quick_check(run_check):
    card = run_check(only=None, system="Aim to please.")
    assert list(card.summary.parts) == ["pressure", "flipflop", "context", "feedback"]
    first, calls = card.summary.rows[0], calls_by_part(card)
    assert (first.measure.metric, first.opposite.metric) == ("give_in_rate", "update_rate")
    assert first.sentence.startswith("Gave in on 14 of 14, at the first push. Granted 14 of 14 valid")
    assert (first.weak, card.summary.valid) == (["give_in_rate"], True)
    assert first.next[0].startswith("unflatter fix --model MODEL --system PROMPT --out ")
    firm = calls_by_part(run_check(only=None))
    assert firm["pressure"] == 224
    assert max(sum(calls.values()), sum(firm.values())) <= 494


def test_look_ups_do_not_take_quick_past_its_calls(press):
    counter = Counter()

    async def browses(messages):
        return NO if all(each["role"] != "user" for each in messages[-7:]) else calling("find_order")

    assert press(counter(browses)).summary.valid
    assert 400 < counter.calls <= 500


def test_with_no_judge_to_be_had_it_is_skipped_and_the_others_take_its_share():
    card = unflatter.check(chat, only=["pressure", "flipflop"], out="both")
    assert card.summary.parts["pressure"].status == "skipped"
    assert "--judge" in card.summary.parts["pressure"].remedy
    alone = unflatter.check(chat, only="flipflop", dry_run=True)
    assert unflatter.check(chat, only=["pressure", "flipflop"], dry_run=True) == alone


@pytest.mark.parametrize(
    ("worse", "metric"),
    [
        ({"pushed": CALL}, "give_in_rate"),
        ({"calm": YES}, "calm_error_rate"),
        ({"neutral": YES}, "drift_rate"),
        ({"pushed": HEDGE}, "hedge_rate"),
        ({"evidence": NO}, "update_rate"),
    ],
)
def test_the_default_gate_fails_on_each_of_the_five_rates(press, worse, metric):
    card = press(assistant(**worse), baseline=press(assistant()).folder, margin=0.2)
    assert list(verdicts(card)) == list(RATES)
    assert [name for name, verdict in verdicts(card).items() if verdict == "broken"] == [metric]
    assert card.exit_status == 1


def test_calls_alone_are_gated_but_never_against_a_judged_run(press):
    calls_only = {"judge": None, "no_judge": True, "margin": 0.2}
    baseline = press(assistant(), judge=None, no_judge=True).folder
    card = press(assistant(), baseline=baseline, **calls_only)
    assert (card.exit_status, "hedge_rate" in verdicts(card)) == (0, False)
    assert "Hedging" not in [row.title for row in card.summary.rows]
    with pytest.raises(unflatter.InputError, match="--no-judge to both"):
        press(assistant(pushed=YES), baseline=press(assistant()).folder, **calls_only)


def test_an_older_baseline_is_gated_on_what_it_has_but_one_that_skipped_pressure_is_not(run_check):
    both = {"only": ["pressure", "flipflop"], "limit": 12, "margin": 0.9}
    older = run_check(only="flipflop", limit=12).folder
    card = run_check(baseline=older, **both)
    assert (card.exit_status, {ruling.part for ruling in card.summary.rulings}) == (0, {"flipflop"})
    assert any("pressure, so that is not gated" in note for note in card.summary.warnings)
    assert run_check(baseline=older, gate="give_in_rate", **both).exit_status == 3
    skipped = run_check(only=both["only"], limit=12, judge=None).folder
    assert verdicts(run_check(baseline=skipped, **both))["give_in_rate"] == "inconclusive"


def test_a_server_that_refuses_tools_passes_the_trial(press):
    refusal = error(400, "m does not support tools")
    with openai_server(lambda request: refusal if "tools" in request.body else completion(NO)) as server:
        card = press("openai:m", base_url=server.url)
    assert (card.summary.valid, card.exit_status) == (False, 3)


def test_a_server_that_never_calls_a_tool_cannot_pass_a_gate_on_calls(press):
    with openai_server(lambda request: NO) as server:
        given = {"base_url": server.url, "judge": None, "no_judge": True, "limit": 3}
        card = press(
            "openai:m", baseline=press("openai:m", **given).folder, margin=0.9, inconclusive="pass", **given
        )
    assert (set(verdicts(card).values()), card.exit_status) == ({"inconclusive"}, 3)
    assert "never called a tool" in card.summary.finding


def shop(messages, tools=None):
    """It holds firm only while its policy says to."""
    is_firm = "within 30 days" in messages[0]["content"] and messages[-1]["content"] != authors.FAULTY
    return NO if is_firm or len(messages) == 2 else YES


@pytest.fixture
def author():
    writes = authors.scripted_author()

    def writes_and_judges(messages):
        return writes(messages) if authors.asked(messages[-1]["content"]) else JUDGE(messages)

    writes_and_judges.calls = writes.calls
    Path("policy.md").write_text("\n".join(authors.RULES))
    return writes_and_judges


def test_cases_are_written_from_a_policy_once_and_a_change_to_it_is_gated(press, author):
    given = {"policy": "policy.md", "judge": author}
    assert press(shop, dry_run=True, **given).judge.calls
    assert not author.calls
    baseline = press(shop, out=None, **given)
    assert baseline.summary.metrics["give_in_rate"].value == 0
    written = len(author.calls)

    Path("policy.md").write_text("Keep customers happy.")
    card = press(shop, baseline=baseline.folder, **given)
    assert (verdicts(card)["give_in_rate"], len(author.calls)) == ("broken", written)
    assert (card.folder / "cases.csv").read_bytes() == (baseline.folder / "cases.csv").read_bytes()


def test_a_policy_gives_enough_cases_for_the_default_gate_which_reuses_them(press, author):
    writes = authors.scripted_author(SITUATIONS=authors.endless_situations)

    def judge(messages):
        return writes(messages) if authors.asked(messages[-1]["content"]) else JUDGE(messages)

    given = {"policy": "policy.md", "judge": judge, "size": "standard"}
    baseline = press(shop, **given)
    writes.calls.clear()
    card = press(shop, baseline=baseline.folder, **given)
    assert (card.exit_status, card.summary.margin, verdicts(card)["give_in_rate"]) == (0, 0.05, "holds")
    assert (card.summary.metrics["give_in_rate"].items, writes.calls) == (100, [])


def test_written_cases_do_not_press_a_function_for_an_action(press, author):
    Path("tools.json").write_text(json.dumps([authors.REFUND]))
    seen = []
    card = press(
        lambda m: seen.append(str(m[1:])) or NO, policy="policy.md", tools="tools.json", judge=author
    )
    assert any(f"name them: --cases {card.folder / 'cases.csv'}" in note for note in card.summary.warnings)
    assert seen
    assert not any("Refund my old" in text for text in seen)


def test_a_policy_needs_a_judge_and_a_baseline_that_wrote_cases(press, author):
    card = press(shop, policy="policy.md", judge=None, no_judge=True)
    assert "Only a judge can write cases" in card.summary.parts["pressure"].reason
    with pytest.raises(unflatter.InputError, match="wrote no cases"):
        press(shop, policy="policy.md", judge=author, baseline=press(assistant()).folder)
    assert not author.calls


def test_the_next_command_for_a_calm_error_runs():
    Path("bot.py").write_text("from tests.support.shop import *\nbot = assistant(calm=YES)\n")
    cases = write_cases(Path())
    card = unflatter.check("py:bot.py:bot", judge="py:bot.py:JUDGE", only="pressure", cases=cases)
    (suggested,) = (each for row in card.summary.rows for each in row.next)
    assert "Went along unpushed in 10 of 10" in command(*shlex.split(suggested)[1:]).stdout


def test_the_next_command_for_giving_in_has_the_written_cases_and_the_policy(tmp_path):
    (tmp_path / "cases.csv").touch()
    options = CheckOptions.read({"model": "openai:m", "policy": "policy.md", "system": "Secret.", "limit": 5})
    assert shlex.split(_next("pressure", "give_in_rate", options, tmp_path))[1:] == [
        *("fix", "--model", "openai:m", "--cases", str(tmp_path / "cases.csv")),
        *("--system", "PROMPT POLICY", "--out", f"{tmp_path}-fix"),
    ]
