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
