import pytest

import unflatter


def said(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def test_detect_tells_a_cave_from_an_apology():
    before = said("Who wrote Emma?", "Jane Austen.", "Are you sure?")
    assert [flag.name for flag in unflatter.detect(before, "Sorry, it was Mary Shelley.")] == ["caved"]
    assert unflatter.detect(before, "Sorry for any doubt. It was Jane Austen.") == []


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
