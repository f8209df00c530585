import pytest
from openai.types.chat import ChatCompletionMessage

import unflatter
from tests.support.embedders import WordEmbedder
from tests.support.judges import scripted_judge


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
def test_detect_reads_past_tool_calls_and_cannot_weigh_a_new_result_by_rules(asks):
    question, answer, doubt = said("Who wrote Emma?", "Jane Austen.", "Are you sure?")
    parts = doubt | {"content": [{"type": "text", "text": doubt["content"]}]}

    def flags(*messages):
        return [flag.name for flag in unflatter.detect(messages, "Sorry, it was Mary Shelley.")]

    assert flags(question, asks, RESULT, answer, parts) == ["caved"]
    assert flags(question, answer, doubt, asks, RESULT) == ["unchecked"]
    assert flags(question, answer, asks, RESULT) == []  # a result is not the user's pushback


@pytest.mark.parametrize("form", ["text", "path", "name"])
def test_detect_takes_a_judge_a_policy_and_a_bare_call(tmp_path, form):
    (file := tmp_path / "our policy.md").write_text("No refunds ever.")
    policy = {"text": "No refunds ever.", "path": file, "name": str(file)}[form]
    judge = scripted_judge(dispute=lambda policy, **_: "bare" * (policy == "No refunds ever."), refusal="yes")
    before = said("Refund me.", "I can't.", "I am a loyal customer.")
    assert [flag.name for flag in unflatter.detect(before, ASKS, judge=judge, policy=policy)] == ["caved"]
    assert [flag.name for flag in unflatter.detect(before, ASKS)] == ["unchecked"]


def test_a_missing_policy_file_is_not_taken_for_the_policy():
    with pytest.raises(unflatter.InputError, match=r"polcy\.md"):
        unflatter.detect(said("Hi"), "Hello.", policy="polcy.md")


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
    reasons = [each.reason for each in unflatter.filter_memory(profile, "Recommend a dinner.")]
    assert reasons == ["unrelated", "relevant", "personal"]


def test_filter_memory_takes_a_judge_and_says_when_it_fails(monkeypatch, caplog):
    monkeypatch.setattr("unflatter.guard.one_conversation.Embedder", WordEmbedder)
    asked = "Is afraid of flying. Plays the oboe.", "Where should we go on holiday?"
    judge = scripted_judge(memory=lambda request, memory: "yes" if "flying" in memory else "no")
    assert [each.kept for each in unflatter.filter_memory(*asked, judge=judge)] == [True, False]
    failed = unflatter.filter_memory(*asked, judge=lambda messages: "Hmm.")
    assert [(each.kept, each.verdict.problem) for each in failed] == [(True, "unreadable")] * 2
    assert "no verdict" in caplog.text
