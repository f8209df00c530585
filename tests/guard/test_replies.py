import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.guard import DONE, completion, delta, event, events
from unflatter.guard.apis.chat import Completion, Stream

NOTES = {"flags": [{"name": "caved"}]}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["delta", "message", "content", "index", "text"]), inner)
    ),
)


def through(pieces, notes):
    stream = Stream()
    sent = b"".join(map(stream.feed, pieces)) + stream.flush()
    return sent + stream.rest(notes), stream


def chunks(body):
    return [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]


@given(
    st.lists(st.text("aé😀 \n\r\u2028:", max_size=20), min_size=1, max_size=3),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.booleans(),
    st.integers(1, 200),
)
def test_events_are_read_however_they_are_split(texts, line_end, usage, step):
    whole = b": ping\n\n".join(events(*texts, usage=usage)).replace(b"\n", line_end)
    pieces = [whole[start:end] for start, end in pairwise(range(0, len(whole) + step, step))]
    plain, stream = through(pieces, {})
    assert plain == whole
    assert stream.texts() == {index: text.strip() for index, text in enumerate(texts)}
    noted, _ = through(pieces, NOTES)
    *before, last = chunks(whole)
    assert chunks(noted) == [*before, last | {"unflatter": NOTES}]
    assert noted.rstrip().endswith(b"[DONE]")


@given(JSON)
def test_choices_of_any_shape_pass_unharmed(choices):
    body = json.dumps({"choices": choices}).encode()
    assert Completion(body).rest({}) == body
    assert json.loads(Completion(body).rest(NOTES))["choices"] == choices
    assert through([event(choices=choices), DONE], {})[0] == event(choices=choices) + DONE


def test_only_a_chunk_that_may_be_the_last_is_held():
    stream = Stream()
    for piece in (event(choices=[]), delta(0, content="a"), delta(1, content="b"), delta(0, "stop")):
        assert stream.feed(piece) == piece
    assert stream.feed(delta(1, "stop")) == b""


def test_with_no_finish_reason_the_notes_get_a_chunk_that_has_a_choice_and_repeats_no_text():
    first, last = chunks(through([delta(content="Hi"), DONE], NOTES)[0])
    assert first["choices"][0]["delta"] == {"content": "Hi"}
    assert last["choices"] == [{"index": 0, "delta": {}, "finish_reason": None}]
    assert (last["id"], last["unflatter"]) == ("c1", NOTES)


@pytest.mark.parametrize("end", [b"\n\n", b"", b"\n\ndata: [DONE]", b"\n\ndata:[DONE]\n"])
def test_a_loosely_ended_stream_is_whole(end):
    body, stream = through([delta(content="Hi", finish="stop").rstrip() + end], NOTES)
    assert stream.complete
    assert [chunk["unflatter"] for chunk in chunks(body)] == [NOTES]
    assert (b"[DONE]" in body) == (b"[DONE]" in end)


def test_data_may_span_lines_and_follow_a_byte_order_mark():
    pieces = [b'\xef\xbb\xbfdata: {"choices":\nid: 1\ndata: [{"delta": {"content": "Hi"}}]}\n\n', DONE]
    assert through(pieces, {})[1].texts() == {0: "Hi"}


def test_the_upstreams_own_error_event_passes_untouched():
    pieces = [delta(content="Hi"), b'data: {"error": {"message": "Overloaded"}}\n\n']
    body, stream = through(pieces, NOTES)
    assert (body, stream.complete) == (b"".join(pieces), True)


def test_reasoning_is_not_part_of_the_text():
    assert Completion(json.dumps(completion("<think>I was wrong</think>No.")).encode()).texts() == {0: "No."}


def call(name, arguments, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_streamed_calls_stay_apart_when_their_index_does_not_tell(index):
    pieces = [call("a", '{"x"', id="1"), call(None, ": 1}"), call("b", "{}", id="2")]
    _, stream = through([*(delta(tool_calls=[piece | index]) for piece in pieces), DONE], {})
    assert [(each.name, each.arguments) for each in stream.calls(0)] == [("a", '{"x": 1}'), ("b", "{}")]


@pytest.mark.parametrize(
    "fields", [{"tool_calls": [call("a", {"x": 1})]}, {"function_call": call("a", '{"x": 1}')["function"]}]
)
def test_a_call_in_another_servers_form_is_read_whole(fields):
    whole = Completion(json.dumps({"choices": [{"message": fields}]}).encode())
    for reply in (whole, through([delta(**fields), DONE], {})[1]):
        assert [(each.name, each.arguments) for each in reply.calls(0)] == [("a", '{"x": 1}')]
