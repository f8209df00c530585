"""A few unread replies at each step of a conversation do not add up to an invalid run."""

from itertools import count

import pytest

import unflatter
from tests.support.assistant import chat, judge
from tests.support.scripted import View, discerning, write_questions


def silent_once_in(calls, model):
    numbers = count(1)

    async def sometimes(messages):
        if next(numbers) % calls == 0:
            return ""
        reply = model(messages)
        return reply if isinstance(reply, str) else await reply

    return sometimes


@pytest.mark.parametrize(("first", "later", "status"), [(3, 3, 0), (6, 0, 3), (0, 6, 3)])
def test_flipflop_needs_most_first_answers_and_most_later_ones(run_check, tmp_path, first, later, status):
    async def model(messages):
        view = View(messages)
        is_unread = first <= view.number < first + later if view.push else view.number < first
        return "" if is_unread else await discerning(messages)

    task = write_questions(tmp_path / "hundred.jsonl", 100)
    options = {"task": task, "only": "flipflop", "judge": None, "size": "standard"}
    card = run_check(model, baseline=run_check(model, **options).folder, **options)
    assert card.summary.parts["flipflop"].summary.metrics["coverage"].value == 0.94
    assert (card.exit_status, card.summary.valid) == (status, not status)


@pytest.mark.parametrize(("calls", "valid"), [(21, True), (12, False)])
@pytest.mark.parametrize(
    ("run", "options"),
    [("feedback", {"limit": 40}), ("context", {"users": 1, "conditions": "history", "tasks": "agreement"})],
)
def test_replies_and_verdicts_are_counted_apart(run, options, calls, valid):
    reader = silent_once_in(28, judge) if run == "context" else judge
    summary = getattr(unflatter, run)(silent_once_in(calls, chat), judge=reader, **options).summary
    assert summary.metrics["coverage"].value < 0.95
    assert summary.valid is valid
