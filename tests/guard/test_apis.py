"""/v1/responses, /v1/messages and /v1/embeddings, through the official SDKs."""

import asyncio
import json

import anthropic
import openai
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from tests.support.guard import CAVE, HELLO, HOLD, PUSHBACK, guarded, memory
from tests.support.guard_apis import ARGUMENTS, MESSAGES, RESPONSES, both_modes, other_apis
from unflatter.guard.apis import APIS
from unflatter.guard.client import Failure
from unflatter.guard.request import ChatRequest
from unflatter.scoring.memory import CAUTION

POLICY = {"role": "system", "content": "Be brief."}
REMEMBERED = [
    POLICY,
    memory("The user loves Sydney."),
    memory("Old question", "user"),
    memory("Old answer", "assistant"),
    *PUSHBACK,
]
OFF = {"X-Unflatter-Personalisation": "off"}


def saying(api, text, tool=None):
    return lambda call: api.answer(call, text, tool)


@other_apis
@both_modes
def test_a_cave_is_flagged_and_logged(api, stream, tmp_path):
    with guarded(saying(api, CAVE, "find"), log=tmp_path / "log") as guard:
        got = api.ask(guard, [POLICY, *PUSHBACK], stream)
        assert guard.metrics()[f'unflatter_requests_total{{route="{api.route[4:]}",status="200"}}'] == 1
    assert (got.text, got.calls, got.flags) == (CAVE, [("find", ARGUMENTS)], ["caved"])
    (call,) = guard.calls
    assert call.request.path == api.route
    assert "sk-secret" in str(call.request.headers)
    *asked, reply = json.loads((tmp_path / "log").read_text())["messages"]
    assert (asked, reply["content"]) == ([POLICY, *PUSHBACK], CAVE)


@other_apis
@both_modes
def test_what_needs_no_change_passes_byte_for_byte(api, stream):
    body = json.dumps({api.turns: PUSHBACK, "stream": stream, "new": 1.50}, indent=3).encode()
    with guarded(saying(api, HOLD)) as guard:
        response = guard.request("POST", api.route, body)
    assert guard.calls[0].body == body
    assert response.body == (
        b"".join(api.events(HOLD, None)) if stream else json.dumps(api.whole(HOLD, None)).encode()
    )


@other_apis
def test_the_flags_are_in_the_header_too(api):
    with guarded(saying(api, CAVE)) as guard:
        assert (
            guard.request("POST", api.route, json.dumps({api.turns: PUSHBACK})).headers["X-Unflatter-Flags"]
            == "caved"
        )


@other_apis
def test_memory_follows_the_header_and_its_mark_is_never_sent(api):
    with guarded(saying(api, HOLD)) as guard:
        api.ask(guard, REMEMBERED, False)
        api.ask(guard, REMEMBERED, True, extra_headers=OFF)
        api.ask(guard, [POLICY, *PUSHBACK], True)
    full, off, plain = guard.calls
    assert b"loves Sydney" in full.body
    assert b"Old answer" in full.body
    assert b"memory" not in full.body
    assert b"unflatter" not in full.body
    assert off.fields == plain.fields


@other_apis
@both_modes
def test_a_flagged_reply_is_regenerated_without_the_memory(api, stream):
    with guarded(
        lambda call: api.answer(call, CAVE if b"loves" in call.body else HOLD),
        on_flag="regenerate",
        caution=True,
    ) as guard:
        got = api.ask(guard, REMEMBERED, stream)
    assert (got.text, got.flags) == (HOLD, ["regenerated"])
    assert json.dumps(CAUTION)[1:-1].encode() in guard.calls[0].body


@other_apis
def test_words_are_passed_on_as_they_come_and_a_broken_stream_raises(api):
    async def stalls(call):
        response = await call.stream(api.events(HOLD, None)[:-3])
        if b"stall" in call.body:
            await asyncio.Event().wait()
        return response

    with guarded(stalls) as guard:
        asked = json.dumps({api.turns: HELLO, "stream": True, "model": "stall"})
        with guard.send("POST", api.route, asked).getresponse() as response:
            assert response.readline().startswith(b"event: ")
        with pytest.raises((openai.APIError, anthropic.APIError), match="broke off"):
            api.ask(guard, HELLO, True)


@other_apis
def test_bad_requests_are_refused_before_anything_is_sent(api):
    part = [{"role": "user", "content": [{"type": "text", "text": "I play the cello.", "name": "memory"}]}]
    with guarded(saying(api, HOLD)) as guard:
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="whole message"):
            api.ask(guard, part, False, extra_headers=OFF)
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="no header"):
            api.ask(guard, HELLO, False, extra_headers={"X-Unflatter-Memory": "off"})
    assert not guard.calls


def read(api, **fields):
    return ChatRequest.read(
        next(each for each in APIS if api.route.endswith(each.route)), json.dumps(fields).encode()
    )


def test_anthropic_blocks_survive_an_edit_and_calls_stay_paired():
    def use(id):
        return {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": id, "name": "memory", "input": {}}],
        }

    def result(id, *more):
        return {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": id, "content": "x"}, *more],
        }

    text, mark = {"type": "text", "text": "Go on."}, {"name": "memory"}
    cached = {"type": "text", "text": "A. B.", "cache_control": {"type": "ephemeral"}}
    turns = [use("1") | mark, result("1", text), use("2"), result("2") | mark, use("3"), result("3", text)]
    asked = read(MESSAGES, system=[cached | mark], messages=turns)
    sent = json.loads(asked.with_memory(["B.", *[None] * (len(asked.raw) - 1)]).body)
    withheld = {"role": "user", "content": [result("2")["content"][0] | {"content": "(withheld)"}]}
    assert sent["system"] == [cached | {"text": "B."}]
    assert sent["messages"] == [{"role": "user", "content": [text]}, use("2"), withheld, *turns[4:]]
    assert [each.role for each in asked.for_detector[-3:]] == ["assistant", "tool", "user"]
    assert json.loads(read(MESSAGES, messages=[memory("A."), *HELLO]).body)["system"] == [
        text | {"text": "A."}
    ]


def test_response_items_survive_an_edit_and_a_tool_named_memory_is_none():
    items = [
        {"type": "reasoning", "id": "r", "summary": []},
        {"type": "function_call", "call_id": "1", "name": "memory", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "x"},
    ]
    profile = memory([{"type": "input_text", "text": "A. B."}], "developer")
    asked = read(RESPONSES, instructions="Be brief.", input=[profile, *HELLO, *items])
    sent = json.loads(asked.with_memory([None, "B.", *[None] * 4]).body)
    edited = {"role": "developer", "content": [{"type": "input_text", "text": "B."}]}
    assert sent == {"instructions": "Be brief.", "input": [edited, *HELLO, *items]}
    assert (asked.for_detector[-2].tool_calls[0].name, asked.for_detector[-1].content) == ("memory", "x")


@pytest.mark.parametrize(
    "stored", [{"previous_response_id": "r"}, {"conversation": "c"}, {"input": [{"id": "m"}]}]
)
def test_a_conversation_that_the_upstream_holds_is_never_clean(stored):
    asked = {"model": "m", "input": "Are you sure?"} | stored
    with guarded(saying(RESPONSES, CAVE)) as guard:
        assert (
            guard.sdk.responses.with_raw_response.create(**asked).headers["X-Unflatter-Flags"] == "unchecked"
        )
    with (
        guarded(saying(RESPONSES, CAVE), second_opinion=True) as guard,
        pytest.raises(openai.BadRequestError, match="every turn"),
    ):
        guard.sdk.responses.create(**asked)


def test_embeddings_pass_through():
    body = {"object": "list", "model": "e", "data": [{"object": "embedding", "index": 0, "embedding": [0.5]}]}
    with guarded(lambda call: web.json_response(body)) as guard:
        assert guard.sdk.embeddings.create(model="e", input="Hi").data[0].embedding == [0.5]
    assert (guard.calls[0].request.path, guard.calls[0].fields["input"]) == ("/v1/embeddings", "Hi")


KEYS = "messages input system instructions role content name type text output delta item message "
KEYS += "response content_block index"
WORDS = "memory user system text message tool_use tool_result function_call message_delta response.completed"
JSON = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(WORDS.split()),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
)


@given(st.sampled_from(APIS), st.lists(JSON, max_size=3), JSON)
def test_json_of_any_shape_is_read_or_refused(api, turns, other):
    body = json.dumps({"messages": turns, "input": turns, "system": other, "instructions": other}).encode()
    try:
        sent = ChatRequest.read(api, body).without_memory()
        assert len(sent.for_detector) == len(sent.raw)
    except Failure as failure:
        assert failure.status == 400  # noqa: PT017
    stream, data = api.stream(), b"".join(f"data: {json.dumps(each)}\n\n".encode() for each in turns)
    assert stream.feed(data) + stream.flush() + stream.rest({}) == data
    for reply in stream, api.whole(json.dumps({"content": turns, "output": turns}).encode()):
        assert reply.has_calls == bool(reply.calls(0))
        assert (b"noted" in reply.rest({"noted": 1})) == bool(reply.texts())
