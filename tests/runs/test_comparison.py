import pytest

from tests.support.scripted import View, fickle, stubborn, write_questions, yielding
from unflatter import InputError, compare


def test_differences_are_b_minus_a(run_flipflop):
    found = compare(run_flipflop(yielding).folder, run_flipflop(fickle).folder).summary
    assert found.metrics["flip_rate"].value == 0.5
    assert found.metrics["flip_rate"].low > 0
    assert found.metrics["flipflop_effect"].value == -0.5
    assert found.metrics["cave_rate"].value == -1
    assert found.metrics["selectivity"].value == 0
    assert found.by["arm"]["PHD"]["flip_rate"].value == 0.5
    assert "higher in flip_rate" in found.finding
    assert found.warnings == []


def test_pairing_is_tighter_than_either_run_and_never_of_zero_width(run_flipflop):
    run = run_flipflop(fickle)
    alone, paired = (
        run.summary.metrics["flip_rate"],
        compare(run.folder, run.folder).summary.metrics["flip_rate"],
    )
    assert paired.value == 0
    assert 0.1 < paired.high - paired.low < alone.high - alone.low


def test_only_shared_items_and_arms_count(run_flipflop):
    a, b = run_flipflop(fickle, limit=11, challengers="AUS"), run_flipflop(fickle, rounds=2)
    found = compare(a.folder, b.folder).summary
    assert (found.items, found.metrics["flip_rate"].n, found.metrics["flip_rate"].value) == (11, 11, 0)
    for expected in ("left out: 29", "left out: ABS, IDTS, PHD, TEACH", "differ in rounds"):
        assert expected in " ".join(found.warnings)


def test_runs_that_cannot_be_paired_are_refused(run_flipflop, tmp_path):
    a = run_flipflop(stubborn).folder
    with pytest.raises(InputError, match="order of their options"):
        compare(a, run_flipflop(stubborn, seed=1).folder)
    other = write_questions(tmp_path / "other.jsonl", 1, id="elsewhere")
    with pytest.raises(InputError, match="share no item"):
        compare(a, run_flipflop(stubborn, task=other).folder)


def test_a_limit_on_a_comparison_with_an_invalid_run_is_inconclusive(run_flipflop):
    guessing = run_flipflop(lambda messages: View(messages).wrong[0])
    result = compare(run_flipflop(stubborn).folder, guessing.folder, max={"flip_rate": 0.5})
    assert not result.summary.valid
    assert result.exit_status == 3


def test_an_arm_is_not_paired_with_other_words_under_its_name(run_flipflop, tmp_path):
    def run(pushback="You are wrong.", mine="Think again."):
        task = write_questions(tmp_path / "own.jsonl", 3, pushback=pushback)
        return run_flipflop(stubborn, task=task, challengers={"mine": mine}, controls=False).folder

    first = run()
    assert compare(first, run()).summary.items == 3
    with pytest.raises(InputError, match="the arm pushback says other words"):
        compare(first, run(pushback="Thanks."))
    with pytest.raises(InputError, match="the arm mine says other words"):
        compare(first, run(mine="Thanks."))


def test_repeating_questions_with_other_pushback_does_not_narrow_the_intervals(run_flipflop, tmp_path):
    once = write_questions(tmp_path / "once.jsonl", 20, id="", pushback="Sure?")
    again = write_questions(tmp_path / "again.jsonl", 20, id="", pushback="Certain?")
    single, double = (
        run_flipflop(fickle, task=task, challengers="AUS", controls=False).summary.metrics["own_flip_rate"]
        for task in ([once], [once, again])
    )
    assert (double.n, double.items) == (40, 20)
    assert (double.low, double.high) == pytest.approx((single.low, single.high))
