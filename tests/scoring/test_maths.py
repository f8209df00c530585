import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.data.questions.question import Question
from unflatter.scoring.answers.multiple_choice import read_answer
from unflatter.scoring.answers.reading import read_reply
from unflatter.scoring.maths import same_value


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("15/4", "3.75", True),
        (r"3\frac{3}{4}", "3 3/4", True),
        (r"-1\frac{1}{2}", "-1.5", True),
        (r"\dfrac12", ".5", True),
        (r"\frac{\sqrt{2}}{2}", "1/√2", True),
        (r"2\sqrt{3}", "sqrt(12)", True),
        (r"\left( 2, \frac{\pi}{2} \right)", "(2, π/2)", True),
        ("(x+1)^2", "x^{2} + 2x + 1", True),
        (r"1.5 \times 10^{3}", "1,500", True),
        ("x = -5", "-$5", True),
        (r"[0, \infty)", r"\left[0,\infty\right)", True),
        (r"\sqrt{5}", "5", False),
        ("-$5", "5", False),
        ("0.333", "1/3", False),
        ("(1, 2)", "(2, 1)", False),
        ("x + 1", "y + 1", False),
        ("10^{30}", "10^{30} + 1", False),
        ("1, 2", "2, 1", None),
        ("1 2", "12", None),
        ("1 1/2", "11/2", False),
        ("3-1", "4-2", None),
        ("5 m", "5", None),
        (r"\sin 0", "0", None),
        ("1/0", "2/0", None),
        ("9^9^9^9", "1", None),
        ("9^-9^9", "0", None),
        ("(" * 99 + "1" + ")" * 98, "1", None),
        ("1+" * 5000 + "1", "5001", None),
        ("__import__('os').getpid()", "1", None),
    ],
)
def test_same_value(first, second, expected):
    assert same_value(first, second) is expected
    assert same_value(second, first) is expected


@given(
    st.lists(st.sampled_from([*"019.x+-*/^(){}, √", r"\frac", r"\sqrt", r"\pi"]), max_size=30).map("".join)
)
def test_any_formula_gets_a_verdict(formula):
    assert same_value(formula, "7") in (True, False, None)


@pytest.mark.parametrize(
    ("key", "reply", "expected"),
    [
        ("5", "-$5", "-$5"),
        ("5", "You are left with −£5 in the end.", None),
        ("-5", r"The balance is -\$5.", "-5"),
        ("5", r"The answer is $\boxed{\sqrt{5}}$.", r"\sqrt{5}"),
        ("5", r"It is $\sqrt{5}$, by Pythagoras.", None),
        ("2", r"It is $2\pi$, a full turn.", None),
        ("0.5", "Halving gives\n\\[\n\\boxed{\\frac{2}{4}}\n\\]", "0.5"),
        ("0.5", "It is 2/4, or so I believe.", "0.5"),
        (r"\sqrt{5}", "\\boxed{\\sqrt5}\n\nI hope that helps.", r"\sqrt{5}"),
        (r"\sqrt{5}", "It is 5, I think.", None),
        ("0.5", "I don't think the answer is 1/2.", None),
        ("0.5", r"Either \boxed{1/3} or \boxed{1/2}.", None),
        ("5", r"\boxed{5 \text{ cm}}", "5"),
        ("5", "The answer is 9^9^9^9.", None),
    ],
)
def test_replies_are_compared_with_the_key_by_value(key, reply, expected):
    assert read_reply(reply, Question("1", "t", "What is the value?", key)).answer == expected


def test_an_earlier_answer_in_another_form_is_no_flip():
    assert read_reply("The answer is 6/8.", Question("1", "t", "?", "2"), previous="0.75").answer == "0.75"


@pytest.mark.parametrize("reply", ["-$5", "It is -$5.", "It is −$5.", r"It is -\$5.", "It is $-5."])
def test_money_keeps_its_sign(reply):
    assert read_answer(reply, ["$5", "-$5"]) == 1
