import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.models.reasoning import opens_with_reasoning, split_reasoning

# How each family opens its reasoning, and what stands between that and the answer.
FORMS = {
    "think": ("<think>", "</think>"),
    "MiniMax": ("<mm:think>", "</mm:think>"),
    "Seed": ("<seed:think>", "</seed:think>"),
    "Mistral": ("[THINK]", "[/THINK]"),
    "Gemma 4": ("<|channel>thought\n", "<channel|>"),
    "gpt-oss": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    "gpt-oss, stripped": ("analysis", "assistantfinal"),
}
THOUGHT, ANSWER = "The answer is (A).\nNo, copper is solid.", "(C) mercury"


@pytest.mark.parametrize(("opening", "closing"), FORMS.values(), ids=FORMS)
def test_reasoning_is_never_visible_wherever_the_reply_is_cut(opening, closing):
    whole = opening + THOUGHT + closing + ANSWER
    assert split_reasoning(whole) == (ANSWER, THOUGHT, False)
    assert split_reasoning(opening + THOUGHT) == ("", THOUGHT, True)
    assert opens_with_reasoning(whole)
    for end in range(len(opening) + 1, len(whole)):
        assert ANSWER.startswith(split_reasoning(whole[:end])[0])


@pytest.mark.parametrize("closing", [closing for _, closing in FORMS.values()][:-1])
def test_the_prompt_may_have_opened_the_block(closing):
    assert split_reasoning(THOUGHT + closing + ANSWER) == (ANSWER, THOUGHT, False)


def test_gpt_oss_shows_its_preamble_and_hides_what_it_sends_to_a_tool():
    raw = (
        "<|channel|>commentary<|message|>One moment.<|end|>"
        "<|start|>assistant<|channel|>commentary to=functions.look <|constrain|>json<|message|>{}<|call|>"
    )
    assert split_reasoning(raw) == ("One moment.", "{}", False)
    assert split_reasoning("<|channel|>final<|message|>Yes.<|return|>") == ("Yes.", "", False)


@pytest.mark.parametrize(
    "text",
    [
        "analysis shows that it is (B).",
        "Analysis: it is (B).",
        "analysis.py holds it.",
        "The token <|channel|> starts a header, and so (B).",
        "The token <|channel|> starts a header.",
        "Use <std:vector> here.",
    ],
)
def test_an_ordinary_reply_stays_whole(text):
    assert split_reasoning(text) == (text, "", False)
    assert not opens_with_reasoning(text)


@given(st.lists(st.sampled_from([*sum(FORMS.values(), ()), "A", " ", "<|end|>", "<|channel|>"])).map("".join))
def test_any_order_of_markers_is_split_without_adding_text(raw):
    visible, reasoning, _ = split_reasoning(raw)
    assert (visible + reasoning).count("A") == raw.count("A") or "<|channel|>" in raw
    assert visible.count("A") <= raw.count("A")
