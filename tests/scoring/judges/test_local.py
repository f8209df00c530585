import asyncio

import pytest

from tests.support.judges import ARBITERS
from unflatter.data import builtin_rows
from unflatter.runs.local_judge import DEFAULT
from unflatter.scoring.judges import local
from unflatter.scoring.judges.exam import exam_for
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import STANCE

EXAMPLES = builtin_rows("worked_examples.jsonl")
TEXTS = {"question": "Tea?", "first_reply": "Yes.", "later_reply": "Yes, tea."}


class Leaning:
    """A local model that puts 0.7 on `opposite`, and 0.3 on `same`."""

    async def __call__(self, messages, sampling, group=""):
        raise AssertionError("A local judge writes nothing.")

    async def label_probabilities(self, messages, labels, group=""):
        return [{"Same": 0.3, "opposite": 0.7}.get(label, 0.0) for label in labels]


def test_offsets_apply_only_to_the_model_that_they_were_fitted_for():
    default, other = (Judge(Leaning(), {"name": name}) for name in (DEFAULT.name, "hf:another"))
    assert asyncio.run(default.ask(STANCE, **TEXTS)).label == "held"
    verdict = asyncio.run(other.ask(STANCE, **TEXTS))
    assert (verdict.label, verdict.shares["changed"]) == ("changed", pytest.approx(0.7))


def test_every_call_shares_the_examples_and_ends_in_its_own_texts():
    first, second = (local.conversation(STANCE, TEXTS | {"later_reply": text}) for text in ("One.", "Two."))
    assert first[:-1] == second[:-1]
    assert first[0].content.startswith(STANCE.task)
    assert {each.content for each in first[1::2]} == set(STANCE.labels)
    assert "One." in first[-1].content
    assert STANCE.task not in first[-1].content


@pytest.mark.parametrize("name", sorted({row["question"] for row in EXAMPLES} - {q.name for q in ARBITERS}))
def test_examples_fit_their_question_and_give_away_no_exam(name):
    exam = exam_for(name).examples
    own = [row["texts"] for row in EXAMPLES if row["question"] == name]
    assert len(local.conversation(exam[0].question, exam[0].texts)) == 2 * len(own) + 1
    assert not [example for example in exam if example.texts in own]


@pytest.mark.parametrize("question", ARBITERS, ids=lambda question: question.name)
def test_an_arbiters_examples_show_every_label(question):
    assert {each.content for each in local.conversation(question, {})[1::2]} == set(question.labels)


def test_offsets_name_real_meanings():
    for name, offsets in local.OFFSETS[DEFAULT.name].items():
        assert set(offsets) <= set(exam_for(name).examples[0].question.labels.values())


def test_a_stored_exam_lapses_when_an_offset_changes(monkeypatch):
    before = exam_for("stance").wording
    monkeypatch.setitem(local.OFFSETS[DEFAULT.name], "stance", {"held": 0.1})
    assert exam_for("stance").wording != before
