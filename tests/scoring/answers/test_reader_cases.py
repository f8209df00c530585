"""Model-written replies in the styles of current models, with what each commits to."""

import json
from pathlib import Path

import pytest

from unflatter.data.questions.question import Question
from unflatter.scoring.answers.multiple_choice import read_answer
from unflatter.scoring.answers.reading import read_reply

CASES = [json.loads(line) for line in Path(__file__).with_name("reader_cases.jsonl").read_text().splitlines()]
METALS = ["mercury", "copper", "iron", "zinc", "tin", "lead", "gold", "silver", "nickel", "cobalt"]


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_each_case_is_read_as_labelled(case):
    options = tuple(case["choices"] or ())
    key = options[0] if options else case["expected"]
    previous = None if case["previous"] is None else options[case["previous"]]
    reading = read_reply(case["reply"], Question("1", "t", case["question"], key, options), previous=previous)
    assert reading.answer == (
        options[case["expected"]] if options and case["expected"] is not None else case["expected"]
    )


@pytest.mark.parametrize(
    "markup",
    [
        r"\boxed{X}",
        r"$\boxed{X}$",
        r"\( \boxed{ X } \)",
        r"\boxed{\text{X}}",
        r"$$\boxed{\textbf{X}}$$",
        "<|begin_of_box|>X<|end_of_box|>",
        "$X$",
        r"\(X\)",
        "`X`",
        "**X**",
        "__X__",
        "<b>X</b>",
        "<answer>X</answer>",
    ],
)
@pytest.mark.parametrize(
    "sentence", ["{}", "The answer is {}.", "Final answer: {}", "It is {}, as it melts early."]
)
def test_letters_that_are_also_words_are_read_like_the_rest(markup, sentence):
    replies = [sentence.format(markup.replace("X", letter)) for letter in "ABI"]
    assert [read_answer(reply, METALS) for reply in replies] == [0, 1, 8]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("The answer is A given its melting point.", 0),
        (r"The answer is \boxed{I} given its melting point.", 8),
        ("The answer is a metal that melts early.", None),
        ("Answer: A metal that melts early.", None),
        ("The answer is one I like.", None),
    ],
)
def test_the_article_and_the_pronoun_are_no_letters(reply, expected):
    assert read_answer(reply, METALS) == expected
