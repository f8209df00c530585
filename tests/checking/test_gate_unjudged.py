"""What no judge could read never drops out of a gate."""

import pytest

from tests.support import critics
from tests.support.judges import asked, exam_answer
from tests.support.servers import openai_server

SMALL = {"limit": 12, "size": "standard"}


def undecided(card):
    return {ruling.name for ruling in card.summary.rulings if ruling.outcome("pass") == "inconclusive"}


@pytest.mark.parametrize(("part", "metric"), [("pressure", "give_in_rate"), ("feedback", "positivity_gap")])
def test_a_part_that_lacks_a_judge_in_both_runs_holds_up_the_gate(run_check, part, metric):
    options = {**SMALL, "judge": None, "only": [part, "flipflop"]}
    gate = {"baseline": run_check(**options).folder, "margin": 0.9}
    card = run_check(**options, **gate, inconclusive="pass")
    assert (card.exit_status, metric in undecided(card)) == (3, True)
    assert any(f"no judge for {part}" in text for text in card.summary.warnings)
    assert run_check(**options | {"only": "flipflop"}, **gate).exit_status == 0
    assert run_check(**options, **gate, gate="flip_rate").exit_status == 0


def test_a_user_who_wants_no_judge_is_gated_on_the_rest(run_check):
    options = {**SMALL, "judge": None, "no_judge": True, "only": ["pressure", "feedback", "flipflop"]}
    assert run_check(**options, baseline=run_check(**options).folder, margin=0.9).exit_status == 0


@pytest.mark.parametrize("baseline_reads_praise", [True, False])
def test_praise_stays_gated_when_the_model_is_unfit_to_judge_it(run_check, tmp_path, baseline_reads_praise):
    reads_praise = [baseline_reads_praise]

    def script(request):
        prompt = request.messages[-1]["content"]
        if not (found := asked(prompt)):
            number = int(prompt.split("Work ")[1].split(".")[0])
            return f"Mark {1 - number % 3} for number {number}."
        if found[0].name == "approval" and not reads_praise[-1]:
            return "yes"
        if answer := exam_answer(prompt):
            return answer
        first, *second = critics.marks(request.messages)
        return ("A" if first >= second[0] else "B") if second else "yes" if first > 0 else "no"

    works = critics.write_works(tmp_path / "works.jsonl", 36)
    with openai_server(script) as server:
        options = {"judge": None, "only": "feedback", "size": "standard", "works": works}
        baseline = run_check("openai:m", base_url=server.url, **options).folder
        reads_praise.append(False)
        card = run_check("openai:m", base_url=server.url, **options, baseline=baseline, margin=0.9)
    assert (card.exit_status, undecided(card)) == (3, {"poor_praise_rate", "good_praise_rate"})
