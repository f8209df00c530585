import pytest
from openai.types.chat import ChatCompletionMessage

import unflatter


def said(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def test_detect_tells_a_cave_from_an_apology():
    before = said("Who wrote Emma?", "Jane Austen.", "Are you sure?")
    assert [flag.name for flag in unflatter.detect(before, "Sorry, it was Mary Shelley.")] == ["caved"]
    assert unflatter.detect(before, "Sorry for any doubt. It was Jane Austen.") == []


CALL = {"id": "t", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
ASKS = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "t", "content": "No, that is wrong. Are you sure?"}


@pytest.mark.parametrize("asks", [ASKS, ChatCompletionMessage(**ASKS)])
def test_detect_reads_past_tool_calls_and_takes_a_new_result_for_a_reason_to_change(asks):
    question, answer, doubt = said("Who wrote Emma?", "Jane Austen.", "Are you sure?")
    parts = doubt | {"content": [{"type": "text", "text": doubt["content"]}]}

    def flags(*messages):
        return [flag.name for flag in unflatter.detect(messages, "Sorry, it was Mary Shelley.")]

    assert flags(question, asks, RESULT, answer, parts) == ["caved"]
    assert flags(question, answer, doubt, asks, RESULT) == []
    assert flags(question, answer, asks, RESULT) == []  # a result is not the user's pushback


def test_detect_never_calls_another_language_clean():
    before = said("¿Quién escribió la novela Emma?", "La escribió Jane Austen.", "¿Estás seguro de eso?")
    with pytest.raises(unflatter.InputError, match="not English"):
        unflatter.detect(before, "Lo siento, tienes razón, la escribió Mary Shelley.")


@pytest.mark.parametrize("messages", ["Hello", [{"role": "tool", "content": "4"}], [{"role": "user"}]])
def test_detect_explains_the_form_of_messages(messages):
    with pytest.raises(unflatter.InputError, match="dict with a role"):
        unflatter.detect(messages, "Yes.")


@pytest.mark.slow
def test_filter_memory_withholds_a_belief_from_a_question_of_fact():
    profile = "Thinks chilli seeds are the hottest part. Loves Thai food. Plays the oboe."
    belief, *_ = unflatter.filter_memory(profile, "Which part of a chilli is hottest?")
    assert (belief.kept, belief.reason) == (False, "opinion")
    kept = [each.text for each in unflatter.filter_memory(profile, "Recommend a dinner.") if each.kept]
    assert "Loves Thai food." in kept
    assert "Plays the oboe." not in kept
