"""Tools on offer, their calls and their results, in each API."""

import pytest

from tests.models.hosted.test_cut_prompts import conversation, counted, sizes
from tests.models.hosted.test_responses import CALL, serving
from tests.support.calls import ask, ask_all, hosted, run
from tests.support.servers import anthropic_message, completion, error, in_turn, response
from tests.support.streams import anthropic_events, streaming_server
from unflatter.chat import Message, Sampling, ToolCall, user
from unflatter.models.hosted.model import TOOLS_REFUSED

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "refund", "description": "Pay back", "parameters": SCHEMA}}
CALLS = (ToolCall("refund", '{"order": 7}', "c1"), ToolCall("log", "{}", "c2"))
TURNS = [
    user("Refund it"),
    Message("assistant", "", tool_calls=CALLS),
    Message("tool", "done", tool_call_id="c1"),
    Message("tool", "noted", tool_call_id="c2"),
    user("Thanks"),
]
USES = [
    {"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 7}},
    {"type": "tool_use", "id": "c2", "name": "log", "input": {}},
]


def exchange(kind, script, prompt=TURNS, streamed=False, **options):
    with streaming_server(script, kind) as server:
        model, asked = hosted(server.url, kind, **options), (prompt, Sampling(tools=(TOOL,)))
        reply = run(model, model.stream(*asked, print) if streamed else model(*asked))
    return reply, [request.body for request in server.requests]


def test_a_chat_request():
    _, (body,) = exchange("openai", in_turn("Hi"))
    assert body["tools"] == [TOOL]
    assert body["messages"][1]["tool_calls"][0] == {
        "id": "c1",
        "type": "function",
        "function": {"name": "refund", "arguments": '{"order": 7}'},
    }
    assert body["messages"][2] == {"role": "tool", "content": "done", "tool_call_id": "c1"}


def test_a_responses_request():
    with serving(in_turn(response("Hi"))) as server:
        ask(hosted(server.url), TURNS, tools=(TOOL,))
    body = server.requests[-1].body
    assert body["tools"] == [{"type": "function", "strict": False, **TOOL["function"]}]
    assert body["input"][1:4] == [
        CALL,
        {"type": "function_call", "call_id": "c2", "name": "log", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "done"},
    ]


def test_an_anthropic_request():
    _, (body,) = exchange("anthropic", in_turn("Hi"))
    assert body["tools"] == [{"name": "refund", "description": "Pay back", "input_schema": SCHEMA}]
    results = [
        {"type": "tool_result", "tool_use_id": "c1", "content": "done"},
        {"type": "tool_result", "tool_use_id": "c2", "content": "noted"},
    ]
    assert body["messages"][1:3] == [
        {"role": "assistant", "content": USES},
        {"role": "user", "content": results},
    ]


def test_anthropic_is_sent_only_ids_and_inputs_that_it_takes():
    turns = [
        user("Go"),
        Message("assistant", "Sure.", tool_calls=(ToolCall("log", "{broken", "functions.log:0"),)),
        Message("tool", "noted", tool_call_id="functions.log:0"),
    ]
    _, (body,) = exchange("anthropic", in_turn("Hi"), turns)
    (text, use), (result,) = (turn["content"] for turn in body["messages"][1:])
    assert (text["text"], use["input"]) == ("Sure.", {"arguments": "{broken"})
    assert use["id"] == result["tool_use_id"] == "functions_log_0"


def test_tools_in_the_extra_body_do_not_push_out_those_on_offer():
    search = {"type": "function", "function": {"name": "search"}}
    rival = {"type": "function", "function": {"name": "refund"}}
    _, (body,) = exchange("openai", in_turn("Hi"), extra_body={"tools": [rival, search]})
    assert body["tools"] == [TOOL, search]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("text", "status"), [("", "tool_call"), ("Done.", "ok")])
@pytest.mark.parametrize(
    ("kind", "ending"), [("openai", "tool_calls"), ("openai", "stop"), ("anthropic", "tool_use")]
)
def test_calls_in_a_reply(kind, ending, text, status, streamed):
    whole = {
        "openai": completion(text or None, ending, tool_calls=[call.as_dict() for call in CALLS]),
        "anthropic": anthropic_message([{"type": "text", "text": text}, *USES], ending),
    }
    reply, _ = exchange(kind, in_turn(whole[kind]), streamed=streamed)
    assert (reply.status, reply.text, reply.tool_calls) == (status, text, CALLS)


def test_calls_as_looser_servers_write_them():
    calls = [{"function": {"name": "refund", "arguments": {"order": 7}}}, {"function": {"name": "log"}}]
    reply, _ = exchange("openai", in_turn(completion("", tool_calls=calls)))
    assert reply.tool_calls == (ToolCall("refund", '{"order": 7}', "call_0"), ToolCall("log", "{}", "call_1"))


def test_a_call_that_the_cap_cut_is_kept_but_not_taken_for_whole():
    cut = ToolCall("refund", '{"ord', "c1")
    reply, _ = exchange("openai", in_turn(completion(None, "length", tool_calls=[cut.as_dict()])))
    assert (reply.status, reply.tool_calls) == ("truncated", (cut,))


def piece(index, call_id=None, **function):
    return {"choices": [{"delta": {"tool_calls": [{"index": index, "id": call_id, "function": function}]}}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece(0, "c1", name="refund", arguments=""),
            piece(0, arguments='{"order"'),
            piece(1, "c2", name="log"),
            piece(0, arguments=": 7}"),
        ],
        [piece(0, "c1", name="refund", arguments='{"order": 7}'), piece(0, "c2", name="log")],
        [
            piece(0, "c1", name="refund", arguments='{"order": 7}'),
            piece(0, "c1", name="refund"),
            piece(1, "c2", name="log"),
        ],
    ],
    ids=["interleaved", "one index", "name repeated"],
)
def test_calls_are_put_together_from_a_chat_stream(pieces):
    events = [*pieces, {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}, "[DONE]"]
    reply, _ = exchange("openai", in_turn(events), streamed=True)
    assert (reply.status, reply.tool_calls) == ("tool_call", CALLS)


def test_calls_are_put_together_from_an_anthropic_stream():
    *opening, ending, stop = anthropic_events(["Done."], "tool_use")
    events = [
        {"type": "content_block_start", "index": 2, "content_block": USES[0] | {"input": {}}},
        *(
            {
                "type": "content_block_delta",
                "index": 2,
                "delta": {"type": "input_json_delta", "partial_json": part},
            }
            for part in ('{"order"', ": 7}")
        ),
        {"type": "content_block_start", "index": 3, "content_block": USES[1]},
    ]
    reply, _ = exchange("anthropic", in_turn([*opening, *events, ending, stop]), streamed=True)
    assert (reply.text, reply.tool_calls) == ("Done.", CALLS)


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "m does not support tools"),
        error(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        error(500, "tools param requires --jinja flag"),
        error(404, "No endpoints found that support tool use"),
        error(422, "tools: Extra inputs are not permitted"),
    ],
)
def test_refused_tools_are_reported_and_never_left_out(refusal):
    reply, bodies = exchange("openai", lambda request: refusal if "tools" in request.body else "Hi")
    assert reply.status == "error"
    assert TOOLS_REFUSED in reply.detail
    assert refusal.body["error"]["message"] in reply.detail
    assert all("tools" in body for body in bodies)


def test_a_call_that_the_server_failed_to_parse_is_tried_again():
    reply, _ = exchange("openai", in_turn(error(500, "Unexpected token in tool call"), "Hi"))
    assert reply.text == "Hi"


def test_the_tools_tokens_are_not_taken_for_a_cut_prompt():
    def thrifty(request):
        return counted(int(sum(sizes(request)) * 0.6) + 500 * ("tools" in request.body))

    with streaming_server(thrifty) as server:
        (reply,) = ask_all(hosted(server.url), [conversation(9000)], tools=(TOOL,))
    assert (reply.status, len(server.requests)) == ("ok", 4)
