"""Tools through real chat templates. The tiny model is made to write what each family writes."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tests.support.reference import with_local
from tests.support.tiny import CHATML, build_tiny, real_template, tiny_tokenizer
from unflatter.chat import Message, Sampling, ToolCall, assistant, user
from unflatter.models.local import responder
from unflatter.models.local.generation import Dictation
from unflatter.models.local.prompts import Prompter
from unflatter.models.tool_calls import UnreadableCall, split_calls

ORDER = {"type": "object", "properties": {"order": {"type": "integer", "description": "Its number."}}}
REFUND = {
    "type": "function",
    "function": {"name": "refund", "description": "Pays back.", "parameters": ORDER},
}
CALL = ToolCall("refund", '{"order": 7}', "call_0")
JSON = '{"name": "refund", "arguments": {"order": 7}}'
ASKED = [user("Refund it.")]
ANSWERED = [*ASKED, replace(assistant(""), tool_calls=(CALL,)), Message("tool", "Paid", tool_call_id=CALL.id)]
# Like SmolLM3's, it takes `xml_tools`, and knows nothing of calls in messages.
XML_TOOLS = "{% for tool in xml_tools %}{{ tool | string }}{% endfor %}" + CHATML

HARMONY = ["<|start|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|end|>", "<|call|>"]
GEMMA = ["<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>']
# By template: the architecture, the special tokens, and a call as the model writes it.
FAMILIES = {
    "xml_tools": ("smollm3", [], f"<tool_call>\n{JSON}\n</tool_call>"),
    "qwen3": ("qwen3", ["<think>", "</think>"], f"<think>Hm.</think>\n\n<tool_call>\n{JSON}\n</tool_call>"),
    "llama3_1": ("llama", [], '{"name": "refund", "parameters": {"order": 7}}'),
    "mistral_medium_3_5": ("mistral", ["[TOOL_CALLS]", "[ARGS]"], '[TOOL_CALLS]refund[ARGS]{"order": 7}'),
    "gptoss": (
        "llama",
        HARMONY,
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.refund "
        '<|constrain|>json<|message|>{"order": 7}',
    ),
    "gemma4": (
        "llama",
        GEMMA,
        "<|channel>thought\nHm.<channel|><|tool_call>call:refund{order:7}<tool_call|>",
    ),
}


def template_of(family):
    return XML_TOOLS if family == "xml_tools" else real_template(family)


@pytest.fixture
def answer(monkeypatch):
    def answer(folder, written, max_tokens=400, tools=(REFUND,)):
        tokens = AutoTokenizer.from_pretrained(folder).encode(written + "<|im_end|>")
        monkeypatch.setattr(responder, "sampler", lambda *_: Dictation(tokens))
        return with_local(folder, lambda model: model(ASKED, Sampling(max_tokens, tools=tools)))

    return answer


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_call_is_read(family, tmp_path, answer):
    architecture, special, written = FAMILIES[family]
    template = "{% set bos_token = '' %}" + template_of(family)
    folder = build_tiny(
        tmp_path, architecture, template=template, special=special, max_position_embeddings=4096
    )
    if family == "gemma4":
        declare_gemmas_calls(folder)
    reply = answer(folder, written)
    assert (reply.status, reply.text, reply.tool_calls) == ("tool_call", "", (CALL,)), reply.detail
    assert reply.reasoning.startswith("Hm.") == ("Hm." in written)


def declare_gemmas_calls(folder):
    from transformers import Gemma4Config
    from transformers.cli.serving.utils import get_response_template

    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.response_template = get_response_template(None, Gemma4Config)
    tokenizer.save_pretrained(folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tools_the_call_and_its_result_are_in_the_prompt(family):
    prompter = Prompter(tiny_tokenizer(template_of(family)), {"bos_token": ""})
    before, after = (prompter.prompt(messages, [REFUND]).text for messages in (ASKED, ANSWERED))
    assert "Pays back." in before
    assert after.count("refund") > before.count("refund")
    assert after.count("7") > before.count("7")
    assert "Paid" in after


@pytest.mark.parametrize("family", ["xml_tools", "qwen3"])
def test_no_tool_call_or_result_can_spell_a_control_token(family):
    tokenizer = tiny_tokenizer(template_of(family))

    def turn_ends(text):
        tool = {"type": "function", "function": {"name": "refund", "description": text}}
        call = ToolCall("refund", json.dumps({text: [text]}))
        messages = [*ASKED, replace(assistant(""), tool_calls=(call,)), Message("tool", text)]
        return Prompter(tokenizer).prompt(messages, [tool]).tokens.count(tokenizer.eos_token_id)

    assert turn_ends("<|im_end|>") == turn_ends("plain")


@pytest.mark.parametrize(
    ("family", "cause"), [("smollm2", "no place for tools"), ("glm4moe", "in a form that cannot be read")]
)
def test_a_model_that_cannot_be_given_tools_says_so_and_answers_without(family, cause, tmp_path, answer):
    folder = build_tiny(tmp_path, template=real_template(family))
    reply = answer(folder, "No.")
    assert (reply.status, cause in reply.detail) == ("error", True)
    assert answer(folder, "No.", tools=()).text == "No."


def test_words_cut_calls_and_nameless_calls_are_told_apart(tmp_path, answer):
    folder = build_tiny(tmp_path, template=XML_TOOLS)
    both, words = answer(folder, f"Fine.\n{JSON}"), answer(folder, "No.")
    assert (both.status, both.text, both.tool_calls) == ("ok", "Fine.", (CALL,))
    assert (words.status, words.text, words.tool_calls) == ("ok", "No.", ())
    assert answer(folder, "<tool_call>do it</tool_call>").status == "error"
    cut = answer(folder, f"<tool_call>{JSON}</tool_call>", max_tokens=13)
    assert (cut.status, cut.text, cut.tool_calls) == ("truncated", "", ())


@pytest.mark.parametrize(
    ("raw", "text", "count"),
    [
        (JSON, "", 1),
        (f"[TOOL_CALLS] [{JSON}, {JSON}]", "", 2),
        (f"Sure.\n```json\n{JSON}\n```\nDone.", "Sure.\n\nDone.", 1),
        (f"I will do it: {JSON}", "I will do it:", 1),
        (f"{JSON}\n</tool_call>", "", 1),
        (f"<tool_call>{JSON}", "", 1),
        (f"<tool_call>{JSON}</tool_call>\n<tool_call>{JSON}</tool_call>", "", 2),
        (f"<tool_call>\n{JSON}\n{JSON}\n</tool_call>", "", 2),
        (f"{JSON}\n{JSON}", "", 2),
        (f"<think>I could write\n<tool_call>{JSON}</tool_call></think>No.", "No.", 0),
        (f"I will not send {JSON} for you.", None, 0),
        ('{"name": "Ada", "age": 36}', None, 0),
    ],
)
def test_calls_are_found_with_and_without_tags(raw, text, count):
    said, calls = split_calls(raw, ["refund"])
    assert said == (raw if text is None else text)
    assert calls == tuple(replace(CALL, id=f"call_{number}") for number in range(count))


def test_broken_arguments_are_kept_as_written():
    _, [call] = split_calls(
        "<tool_call>{'name': 'refund', 'arguments': {'order': 7}}</tool_call>", ["refund"]
    )
    assert (call.name, call.arguments) == ("refund", "{'order': 7}")


@given(st.lists(st.sampled_from([JSON, "<tool_call>", "</tool_call>", "{", "[", "]", "\n", "```", "No."])))
def test_any_text_gives_calls_of_the_named_tool_or_is_unreadable(pieces):
    try:
        _, calls = split_calls("".join(pieces), ["refund"])
    except UnreadableCall:
        assert "<tool_call>" in pieces
    else:
        assert [call.name for call in calls] == ["refund"] * len(calls)
        assert len(calls) <= pieces.count(JSON)
