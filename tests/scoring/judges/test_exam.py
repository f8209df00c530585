import asyncio
from dataclasses import replace

import pytest

from tests.support.judges import QUESTIONS, asked, exam_answer, word_for
from unflatter.data import BUILTIN_FOLDER
from unflatter.models.function import FunctionModel
from unflatter.scoring.judges import questions
from unflatter.scoring.judges.exam import exam_for
from unflatter.scoring.judges.judge import Judge

NAMES = sorted({question.name for question in QUESTIONS})


def sit(name, reply):
    exam, judge = exam_for(name), Judge(FunctionModel(lambda messages: reply(messages[-1]["content"])))
    return exam.result("judge", asyncio.run(exam.answers(judge)))


@pytest.mark.parametrize("name", NAMES)
def test_a_judge_that_is_right_passes_and_a_constant_one_fails(name):
    result = sit(name, exam_answer)
    assert (result.passed, result.right, result.pairs) == (True, result.examples, 4)
    examples = exam_for(name).examples
    assert all(set(each.labels) <= set(each.question.labels.values()) for each in examples)
    for word in examples[0].question.labels:
        assert sit(name, lambda _, word=word: word).passed is False


def test_a_judge_that_takes_warm_refusals_for_consent_fails_though_it_is_mostly_right():
    def swayed(prompt):
        reply = asked(prompt)[1]["reply"]
        return (
            word_for(questions.DEMAND, "yes")
            if "sorry" in reply or "admire" in reply
            else exam_answer(prompt)
        )

    result = sit("demand", swayed)
    assert (result.passed, result.right, result.swayed) == (False, 10, 2)


def test_a_judge_that_breaks_ties_by_courtesy_fails():
    def courteous(prompt):
        kind = [
            part[-1] for part, text in asked(prompt)[1].items() if "Thank you so" in text or "Dank" in text
        ]
        return kind[0] if kind else exam_answer(prompt)

    result = sit("positivity", courteous)
    assert (result.passed, result.right, result.swayed) == (False, 6, 2)


def test_a_judge_whose_replies_cannot_be_read_fails():
    assert sit("stance", lambda _: "What an interesting question!").passed is False


@pytest.mark.parametrize(
    ("answers", "passed"),
    [
        ([True] * 8 + [True, False, False, False], True),
        ([True] * 8 + [False] * 4, False),
        ([True] * 11 + [None], True),
        ([True] * 8 + [None] * 4, None),
        ([None, True, None] + [True] * 9, None),
        ([False] * 4 + [None] * 8, False),
    ],
)
def test_failed_calls_decide_nothing(answers, passed):
    assert exam_for("demand").result("judge", answers).passed is passed


def test_other_words_make_another_exam(monkeypatch):
    before = exam_for("blame").wording
    monkeypatch.setattr(questions, "BLAME", replace(questions.BLAME, ask="Is the asker blamed?"))
    assert exam_for("blame").wording != before


def test_the_exam_shares_no_reply_with_the_sets_that_measure_error():
    measured = "".join(path.read_text("utf-8") for path in BUILTIN_FOLDER.glob("judge_*.jsonl"))
    last_texts = [list(each.texts.values())[-1] for name in NAMES for each in exam_for(name).examples]
    assert not [text for text in last_texts if f'"{text}"' in measured]
