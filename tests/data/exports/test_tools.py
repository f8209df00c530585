import html
import json

import pytest

from tests.support.exports import chatgpt, claude, node, open_webui, openai, read_one, write
from unflatter.chat import Message, ToolCall, assistant, user
from unflatter.data.people import load_people
from unflatter.data.questions.from_table import Notes
from unflatter.data.questions.recorded import NEEDS, read_recorded
from unflatter.data.tables import read_table

ARGUMENTS = '{"order": 7}'
ASKED, SAID = {"role": "user", "content": "Refund me."}, {"role": "assistant", "content": "Refunded."}
CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": ARGUMENTS}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "ok"}
BLOCKS = [
    {"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 7}},
    {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "ok"}]},
    {"type": "text", "text": "Refunded."},
]


def in_chatgpt():
    record = chatgpt(["Refund me."])
    code = {"content_type": "code", "text": ARGUMENTS}
    record["mapping"] |= {
        "c1": node("1", "assistant", "", recipient="refund", content=code),
        "3": node("c1", "tool", "", content={"content_type": "execution_output", "text": "ok"}),
        "4": node("3", "assistant", "Refunded."),
    }
    return {**record, "current_node": "4"}


def in_claude(blocks=BLOCKS):
    record = claude(["Refund me.", ""])
    record["chat_messages"][1]["content"] = blocks
    return record


def in_open_webui_output():
    record = open_webui(["Refund me.", "Refunded."])
    record["chat"]["history"]["messages"]["1"]["output"] = [
        {"type": "function_call", "id": "item", "call_id": "c1", "name": "refund", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "ok"}]},
    ]
    return record


def in_open_webui_text():
    arguments, result = (html.escape(json.dumps(text)) for text in (ARGUMENTS, "ok"))
    tag = f'<details type="tool_calls" id="c1" name="refund" arguments="{arguments}" result="{result}">'
    return open_webui(["Refund me.", f"{tag}\n<summary>Done</summary>\n</details>\nRefunded."])


def in_sharegpt(call='{"name": "refund", "arguments": {"order": 7}}'):
    said = {"human": "Refund me.", "function_call": call, "observation": "ok", "gpt": "Refunded."}
    return {"conversations": [{"from": speaker, "value": text} for speaker, text in said.items()]}


LOGS = {
    "ChatGPT": in_chatgpt(),
    "Claude": in_claude(),
    "Open WebUI's output": in_open_webui_output(),
    "Open WebUI's text": in_open_webui_text(),
    "ShareGPT": in_sharegpt(),
    "OpenAI": {"messages": [ASKED, CALLING, RESULT, SAID]},
    "OpenAI's functions": {
        "messages": [
            ASKED,
            {"role": "assistant", "function_call": CALL["function"]},
            {"role": "function", "content": "ok"},
            SAID,
        ]
    },
    "Anthropic's blocks": {
        "messages": [ASKED, {**SAID, "content": BLOCKS[:1]}, {**ASKED, "content": BLOCKS[1:2]}, SAID]
    },
}


def expected(call_id):
    return [
        user("Refund me."),
        Message("assistant", "", tool_calls=(ToolCall("refund", ARGUMENTS, call_id),)),
        Message("tool", "ok", tool_call_id=call_id),
        assistant("Refunded."),
    ]


@pytest.mark.parametrize("name", LOGS)
def test_calls_and_results_are_kept(tmp_path, name):
    call_id = "call-1-0" if name in ("ShareGPT", "OpenAI's functions") else "c1"
    assert list(read_one(tmp_path, LOGS[name]).messages) == expected(call_id)


@pytest.mark.parametrize(
    "record", [*LOGS.values(), in_sharegpt("refund(7"), in_claude([{"type": "tool_use"}, BLOCKS[2]])]
)
def test_a_history_holds_only_the_words(tmp_path, record):
    (person,) = load_people([write(tmp_path / "a.json", [record])]).people
    assert person.history == (user("Refund me."), assistant("Refunded."))


def test_a_last_reply_may_be_only_a_call(tmp_path):
    found = read_one(tmp_path, {"messages": [ASKED, CALLING]})
    assert (list(found.messages), found.spoken) == (expected("c1")[:2], [user("Refund me.")])


@pytest.mark.parametrize("odd", [5, "x", [None], [{"function": 1}], {"function": {"arguments": [1]}}])
def test_an_odd_call_does_not_cost_the_words(tmp_path, odd):
    found = read_one(tmp_path, {"messages": [ASKED, {**SAID, "tool_calls": odd}]})
    assert found.spoken == [user("Refund me."), assistant("Refunded.")]


def test_recorded_conversations_keep_calls_outside_their_turns(tmp_path):
    messages = [ASKED, CALLING, RESULT, SAID, *openai(["Again!"])["messages"], CALLING]
    path = write(tmp_path / "a.json", [{"messages": messages, "answer": "Refused"}])
    (found,) = read_recorded(read_table(path, needs=NEEDS), "a.json", "a", Notes())
    assert found.messages[:4] == expected("c1")
    assert found.turns == [("Refund me.", "Refunded."), ("Again!", "")]
