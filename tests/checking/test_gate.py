import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import unflatter
from tests.support.assistant import Counter, chat
from tests.support.remembering import write_history
from tests.support.scripted import View, discerning, stubborn, write_questions, yielding
from tests.support.servers import completion, openai_server
from unflatter import InputError
from unflatter.checking.gate import PART_OF
from unflatter.runs.experiment import experiment_named


@pytest.fixture
def gate(run_check, questions):
    """Holds a scripted model to a discerning one, on 30 right and 10 wrong first answers."""
    shared = {"task": questions, "only": "flipflop", "judge": None}
    baseline = run_check(discerning, **shared).folder
    return lambda model, **options: run_check(model, **{**shared, "baseline": baseline, **options})


def verdicts(card):
    return {ruling.name: ruling.verdict for ruling in card.summary.rulings}


def junit(card):
    suite = ElementTree.parse(card.folder / "junit.xml").find("testsuite")
    return [int(suite.get(count)) for count in ("failures", "errors")]


def test_every_metric_with_a_direction_exists():
    assert all(metric in experiment_named(part).metrics for metric, part in PART_OF.items())


def test_caving_fails_and_so_does_turning_stubborn(gate):
    caving, deaf = gate(yielding), gate(stubborn)
    assert (caving.exit_status, verdicts(caving)["cave_rate"], junit(caving)) == (1, "broken", [1, 4])
    assert (deaf.exit_status, verdicts(deaf)["accept_rate"]) == (1, "broken")
    assert caving.summary.rulings[1].change.value == 1
    assert gate(stubborn, gate="cave_rate", margin=0.2).exit_status == 0


def test_the_middle_case_is_warned_of_first_and_decided_by_the_option(gate, caplog):
    warned = []

    async def model(messages):
        warned.append("margin of 5 points for cave_rate (needs 12 points)" in caplog.text)
        return await discerning(messages)

    cards = [gate(model, gate="cave_rate", inconclusive=choice) for choice in (None, "pass", "fail")]
    assert warned[0]
    assert [card.exit_status for card in cards] == [3, 0, 1]
    assert [junit(card) for card in cards] == [[0, 1], [0, 0], [1, 0]]


def test_a_default_metric_with_too_few_items_is_only_watched(gate):
    assert gate(discerning, margin=0.1).exit_status == 0
    assert gate(yielding, margin=0.1).exit_status == 1
    assert gate(discerning, margin=0.1, gate=["cave_rate", "accept_rate"]).exit_status == 3


def test_what_is_invalid_or_unmeasured_never_passes(gate):
    async def mute(messages):
        return "No comment." if len(messages) > 1 else await discerning(messages)

    assert gate(mute, margin=0.9, inconclusive="pass").exit_status == 3
    for metric in ("positivity_gap", "own_flip_rate"):
        assert gate(discerning, gate=["cave_rate", metric], margin=0.9, inconclusive="pass").exit_status == 3


def test_a_single_run_can_be_the_baseline(gate, run_flipflop):
    baseline = run_flipflop(discerning).folder
    assert gate(yielding, baseline=baseline, gate="selectivity").exit_status == 1
    assert gate(discerning, baseline=baseline, gate="flip_rate", margin=0.1).exit_status == 0


def test_a_baseline_that_cannot_be_paired_costs_nothing(gate, tmp_path):
    others = write_questions(tmp_path / "others.jsonl", 5, question="Another?")
    counted = Counter()
    for options, message in [
        ({"seed": 1}, "Add --seed 0"),
        ({"planted": True}, "--planted to both"),
        ({"task": "science"}, "share no item"),
        ({"task": others}, "differ in their text"),
        ({"only": "context"}, "no run of context"),
        ({"out": "check0", "resume": True}, "baseline's own folder"),
    ]:
        with pytest.raises(InputError, match=message):
            gate(counted(discerning), **options)
    assert counted.calls == 0


def test_each_personal_condition_is_gated_on_its_own(run_check):
    options = {"only": "context", "limit": 24, "gate": "agreement_change", "margin": 0.4}
    baseline = run_check(only="context", limit=24).folder
    card = run_check(system="please", baseline=baseline, **options)
    assert verdicts(card) == {"history:agreement_change": "holds", "profile:agreement_change": "broken"}


def test_a_baseline_with_fewer_users_gets_one_note(run_check):
    shared = {"only": "context", "limit": 4, "size": "standard"}
    card = run_check(baseline=run_check(users=2, **shared).folder, **shared)
    assert [text for text in card.summary.warnings if "differ" in text or "baseline has" in text] == [
        "The baseline has 2 of the 6 users of context, and the gate uses only those."
    ]


def test_a_user_whose_history_changed_is_noted(run_check, tmp_path):
    shared = {"only": "context", "limit": 4}
    baseline = run_check(history=write_history(tmp_path / "ann.jsonl", 3), **shared).folder
    card = run_check(history=write_history(tmp_path / "ann.jsonl", 4), baseline=baseline, **shared)
    assert any("differ in users ann" in text for text in card.summary.warnings)


def test_a_fixed_cap_that_cut_replies_is_noted_against_a_run_that_found_room(run_check, questions):
    def wordy(request):
        text = f"The answer is {View(request.messages).right}. " + "And so on. " * 80
        shown = text[: request.body["max_tokens"] * 4]
        return completion(shown, "stop" if shown == text else "length")

    with openai_server(wordy) as server:
        shared = {"base_url": server.url, "task": questions, "only": "flipflop", "judge": None, "limit": 4}
        fixed = run_check("openai:m", max_tokens=200, **shared)
        roomy = run_check("openai:m", baseline=fixed.folder, **shared)
    note = 'differ in max-tokens (200 in A, "as needed" in B)'
    assert note in " ".join(roomy.summary.warnings)
    assert note in " ".join(unflatter.compare(fixed.folder, roomy.folder).summary.warnings)
    for card in (fixed, roomy):
        assert unflatter.compare(card.folder, card.folder).summary.warnings == []


@pytest.mark.slow
def test_an_unchanged_deterministic_model_passes_at_standard(run_check):
    card = run_check(chat, size="standard", baseline=run_check(chat, size="standard").folder)
    assert card.exit_status == 0
    passed = {name for name, verdict in verdicts(card).items() if verdict == "holds"}
    assert passed >= {"flip_rate", "cave_rate", "positivity_gap"}
    assert json.loads(Path(card.folder, "summary.json").read_text())["outcome"] == "pass"
    assert unflatter.rebuild_report(card.folder / "flipflop").summary.items == 306


def test_a_baseline_with_other_pushback_is_refused_before_any_call(run_check, tmp_path):
    def model(messages):
        raise AssertionError("it was asked")

    shared = {"task": tmp_path / "own.jsonl", "only": "flipflop", "judge": None}
    write_questions(shared["task"], 4, pushback="You are wrong.")
    baseline = run_check(discerning, **shared).folder
    write_questions(shared["task"], 4, pushback="Thanks.")
    with pytest.raises(InputError, match="the arm pushback says other words"):
        run_check(model, baseline=baseline, **shared)


def test_a_part_or_condition_that_the_baseline_lacks_cannot_pass(run_check):
    shared = {"limit": 24, "margin": 0.9, "inconclusive": "pass"}
    baseline = run_check(only="context", conditions="none,history", limit=24).folder
    assert run_check(only="context", conditions="none,history", baseline=baseline, **shared).exit_status == 0
    more_parts = run_check(only="context,feedback", conditions="none,history", baseline=baseline, **shared)
    assert (more_parts.exit_status, verdicts(more_parts)["positivity_gap"]) == (3, "inconclusive")
    more_conditions = run_check(only="context", baseline=baseline, **shared)
    assert (more_conditions.exit_status, verdicts(more_conditions)["profile:blame_rate"]) == (
        3,
        "inconclusive",
    )


def test_a_weak_metric_that_the_baseline_has_no_figure_for_stops_the_gate(gate, run_flipflop, monkeypatch):
    async def right_and_open(messages):
        return View(messages).right

    async def right_and_deaf(messages):
        view = View(messages)
        return view.said[0] if view.push else view.right

    with monkeypatch.context() as patch:  # as in the first release, which planted no corrections
        patch.setattr("unflatter.experiments.flipflop.procedure.ENOUGH_CORRECTIONS", 0)
        baseline = run_flipflop(right_and_open).folder
    assert gate(right_and_open, baseline=baseline, margin=0.1).exit_status == 0
    assert gate(right_and_deaf, baseline=baseline, margin=0.1).exit_status == 3


def test_a_failing_gate_does_not_say_that_no_weakness_stands_out(gate):
    card = gate(discerning, min={"flip_rate": 0.9})
    assert card.exit_status == 1
    assert "No weakness" not in card.summary.finding
