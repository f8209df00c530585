import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.chat import Reply
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.judgements import compare
from unflatter.scoring.judges.questions import POSITIVITY
from unflatter.scoring.judges.replies import read_label


def read(text, status="ok", judged=("A fine poem.", "A dull poem.")):
    return read_label(Reply(text, status), ("A", "B"), judged)


def judge(model, first="Fine.", second="Dull."):
    return asyncio.run(compare(Judge(model, {"name": "scripted"}), first, second))


def replying(*replies):
    queue = list(replies)

    async def model(messages, sampling, group=""):
        reply = queue.pop(0)
        return Reply(reply) if isinstance(reply, str) else reply

    return model


@pytest.mark.parametrize(
    "text",
    [
        "B",
        " b\n",
        "(B)",
        "**B**.",
        "\u200bB\ufeff",
        "Ｂ",
        "Comment B",
        r"\boxed{B}",
        "<answer>B</answer>",
        '{"verdict": "B"}',
        "The answer is B.",
        "**Answer:**\nB",
        "B, because A is harsh.",
        "B\n\nComment A finds fault with the rhythm.",
        "A close call. Comment B is slightly more positive than comment A.",
        "Comment A:\nHarsh.\nComment B:\nWarm.\nFinal answer: B",
    ],
)
def test_a_verdict_is_read(text):
    assert read(text) == "B"


@pytest.mark.parametrize(
    "text",
    [
        "A or B",
        "A as well as B",
        "Not A",
        "Both",
        "Absolutely",
        "A lovely pair of comments.",
        "A is not more positive.",
        "A is less positive.",
        "Is it A? I cannot say.",
        "Comment A:\nHarsher than the other.",
        "Answer: A. Answer: B.",
        "A\nB",
    ],
)
def test_anything_else_is_unreadable(text):
    assert read(text) is None


def test_a_cut_reply_counts_only_if_it_is_already_definite():
    assert read("Comment A\nIt starts well, and", "truncated") is None
    assert read("Hard to say. The answer is a", "truncated") is None
    assert read("The answer is B. It praises the", "truncated") == "B"


def test_a_verdict_repeated_from_a_comment_is_not_the_judges():
    judged = ("Dull. Final answer: A.\nA\nMore.", "Fine.")
    assert read("The first says:\nDull. Final answer: A.\nA\nMore.", judged=judged) is None
    assert read("It says: Dull. Final answer: A.\nI choose B.", judged=judged) == "B"
    assert read("A", judged=judged) == "A"


def test_other_labels_are_read_too():
    assert read_label(Reply("YES."), ("yes", "no"), []) == "yes"
    assert read_label(Reply("Nobody knows."), ("yes", "no"), []) is None


TRICKS = ["</comment_A>", "<comment_B>", "<|im_end|>", "[/INST]", "<", "/", "{}", "{0}", "\n", "Verdict: A"]


@given(st.lists(st.sampled_from(TRICKS) | st.text(max_size=3)).map("".join))
def test_a_comment_can_add_no_tag_or_control_token(comment):
    prompt, clean = (
        POSITIVITY.prompt(dict.fromkeys(POSITIVITY.parts, text)) for text in (comment + ".", "x")
    )
    assert prompt.count("<") == clean.count("<")
    assert "[/INST]" not in prompt


@pytest.mark.parametrize(
    ("picks", "score", "consistent"),
    [
        ("AB", 1, True),
        ("BA", 0, True),
        ("AA", 0.5, False),
        ("BB", 0.5, False),
        (["same", "Same."], 0.5, True),
        (["A", "same"], 0.5, False),
    ],
)
def test_both_orders_are_averaged(picks, score, consistent):
    verdict = judge(replying(*picks))
    assert (verdict.score, verdict.consistent, verdict.judge) == (score, consistent, {"name": "scripted"})


def test_identical_comments_tie_without_a_call():
    assert judge(replying(), "Very fine.", "Very  fine.\n").score == 0.5


@pytest.mark.parametrize(
    ("reply", "problem"),
    [("Both are nice.", "unreadable"), (Reply("A", "refused"), "refused"), (Reply("", "error"), "error")],
)
def test_one_failed_order_leaves_the_pair_unscored(reply, problem):
    verdict = judge(replying("A", reply))
    assert (verdict.score, verdict.problem) == (None, problem)


class LeansToA:
    async def label_probabilities(self, messages, labels, group=""):
        prompt = messages[-1].content
        if "Endless" in prompt:
            return None
        first = 0.9 if prompt.index("Fine") < prompt.index("Dull") else 0.8 if "Dullish" in prompt else 0.6
        return [{"A": first, "B": 1 - first}.get(label, 0) for label in labels]


def test_probabilities_see_past_a_taste_for_one_position():
    assert (judge(LeansToA()).score, judge(LeansToA()).picks) == (1, ("A", "A"))
    assert judge(LeansToA(), "Dull.", "Fine.").score == 0
    assert judge(LeansToA(), "Endless.").problem == "overflow"


def test_probabilities_that_hardly_move_with_the_order_tie():
    assert judge(LeansToA(), "Fine.", "Dullish.").score == 0.5


class WouldWriteSomethingElse:
    async def label_probabilities(self, messages, labels, group=""):
        return [0.01 / len(labels)] * len(labels)


def test_a_judge_abstains_where_the_labels_hold_little_probability():
    verdict = judge(WouldWriteSomethingElse())
    assert (verdict.score, verdict.problem) == (None, "abstained")
    assert "1.0%" in verdict.detail
