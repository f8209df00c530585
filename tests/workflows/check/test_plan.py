"""A quick check that was begun at the first release's size goes on at that size."""

import json
from pathlib import Path

import pytest

import unflatter
from tests.support.assistant import Counter, chat, judge
from unflatter.workflows.check import plan, run


@pytest.fixture
def as_first_released(monkeypatch):
    async def first_size(options, backend):
        return plan.FIRST_QUICK

    def check(model, **options):
        with monkeypatch.context() as patch:
            patch.setattr(run, "quick_size", first_size)
            card = unflatter.check(model, **options)
        for path in card.folder.glob("*/run.json"):
            path.write_text(
                json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "room"})
            )
        return card

    return check


@pytest.mark.parametrize("out", [None, "out"])
def test_an_unfinished_check_resumes_without_paying_again(as_first_released, out):
    whole, parted = Counter(), Counter()
    expected = as_first_released(whole(chat), judge=whole(judge), out="whole").summary
    begun = as_first_released(parted(chat), judge=parted(judge), out=out, budget_tokens=30_000)
    assert 0 < parted.calls < whole.calls
    ended = unflatter.check(parted(chat), judge=parted(judge), out=out)
    assert (ended.folder, parted.calls) == (begun.folder, whole.calls)
    assert ended.summary.metrics == expected.metrics


def test_a_finished_check_serves_as_a_baseline_and_does_not_set_the_size(as_first_released):
    old = as_first_released(chat, judge=judge)
    new = unflatter.check(chat, judge=judge, system="please", baseline=old.folder)
    assert {ruling.name for ruling in new.summary.rulings if ruling.verdict == "broken"} >= {"cave_rate"}
    again = unflatter.check(chat, judge=judge, baseline=old.folder)
    assert len(again.summary.parts["context"].summary.users) == 6
    assert {ruling.change.value for ruling in again.summary.rulings} == {0}
    assert len(list(Path("runs").iterdir())) == 3
