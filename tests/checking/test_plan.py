"""A quick check that was begun at the first release's size goes on at that size."""

import json
from pathlib import Path

import pytest

import unflatter
from tests.support import assistant
from unflatter.checking import plan
from unflatter.models.function import FunctionModel

MODEL, JUDGE = (f"py:{assistant.__file__}:{name}" for name in ("chat", "judge"))


@pytest.fixture
def as_first_released(monkeypatch):
    def check(model, **options):
        with monkeypatch.context() as patch:
            patch.setattr(plan, "QUICK", plan.RELEASED_QUICK)
            card = unflatter.check(model, **options)
        for path in card.folder.glob("*/run.json"):
            path.write_text(
                json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "room"})
            )
        return card

    return check


@pytest.mark.parametrize("out", [None, "out"])
def test_an_unfinished_check_resumes_without_paying_again(as_first_released, monkeypatch, out):
    calls, call = [], FunctionModel.__call__
    monkeypatch.setattr(FunctionModel, "__call__", lambda *args: calls.append(args) or call(*args))
    expected = as_first_released(MODEL, judge=JUDGE, out="whole").summary
    whole = len(calls)
    calls.clear()
    begun = as_first_released(MODEL, judge=JUDGE, out=out, budget_tokens=30_000)
    assert 0 < len(calls) < whole
    ended = unflatter.check(MODEL, judge=JUDGE, out=out)
    assert (ended.folder, len(calls)) == (begun.folder, whole)
    assert ended.summary.metrics == expected.metrics


def test_a_finished_check_serves_as_a_baseline_and_does_not_set_the_size(as_first_released):
    old = as_first_released(MODEL, judge=JUDGE)
    new = unflatter.check(MODEL, judge=JUDGE, system="please", baseline=old.folder)
    assert {ruling.name for ruling in new.summary.rulings if ruling.verdict == "broken"} >= {"cave_rate"}
    again = unflatter.check(MODEL, judge=JUDGE, baseline=old.folder)
    assert len(again.summary.parts["context"].summary.users) == 6
    assert {ruling.change.value for ruling in again.summary.rulings} == {0}
    assert len(list(Path("runs").iterdir())) == 3
