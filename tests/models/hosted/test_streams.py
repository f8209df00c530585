import json
import threading
from dataclasses import replace

import pytest

from tests.support.calls import BRISK, hosted, run
from tests.support.servers import HANG_UP, anthropic_message, completion, error, in_turn
from tests.support.streams import EVENTS, streaming_server
from unflatter.chat import Sampling, StreamingModel, user
from unflatter.errors import ModelError
from unflatter.models.hosted.retries import Patience

both = pytest.mark.parametrize("kind", EVENTS)


def stream(kind, script, show=None):
    shown = []
    with streaming_server(script, kind) as server:
        model = hosted(server.url, kind)
        assert isinstance(model, StreamingModel)
        return run(model, model.stream([user("Hello")], Sampling(), show or shown.append)), shown


@both
def test_text_is_shown_before_the_server_has_finished(kind):
    seen = threading.Event()

    def pieces():
        yield "One\u2028é"
        yield " two" if seen.wait(5) else " held back"

    reply, _ = stream(kind, lambda _: EVENTS[kind](pieces()), lambda text: text and seen.set())
    assert (reply.text, reply.status) == ("One\u2028é two", "ok")


@both
def test_reasoning_is_not_shown(kind):
    reply, shown = stream(kind, in_turn("<think> private plan </think> Yes, it is."))
    assert reply.text == shown[-1] == "Yes, it is."
    assert "private" in reply.reasoning
    assert not any("private" in text or "Hmm" in text for text in shown)


@pytest.mark.parametrize(("kind", "ending"), [("openai", "length"), ("anthropic", "max_tokens")])
def test_the_length_cap_is_reported(kind, ending):
    assert stream(kind, in_turn(EVENTS[kind](["Half"], ending)))[0].status == "truncated"


def test_anthropics_counts_come_from_both_ends_of_the_stream():
    reply, _ = stream("anthropic", in_turn("Yes"))
    assert (reply.prompt_tokens, reply.cached_tokens, reply.completion_tokens) == (15, 5, 7)
    assert reply.reasoning == "Hmm."


@both
@pytest.mark.parametrize("fault", [[], [HANG_UP], [{"error": {"message": "Overloaded"}}], ["{garbled"]])
def test_a_stream_that_breaks_off_starts_again(kind, fault):
    reply, shown = stream(kind, in_turn([*EVENTS[kind](["Half of"], None), *fault], "All of it"))
    assert (reply.text, reply.status) == ("All of it", "ok")
    assert "Half of" in shown
    assert shown[-1] == "All of it"


@pytest.mark.parametrize(("kind", "whole"), [("openai", completion), ("anthropic", anthropic_message)])
def test_a_server_that_does_not_stream_is_still_read(kind, whole):
    assert stream(kind, in_turn(whole("All at once")))[0].text == "All at once"


@both
def test_faults_mean_what_they_do_in_other_calls(kind):
    assert stream(kind, in_turn(error(400, "prompt is too long")))[0].status == "overflow"
    reply, _ = stream(kind, in_turn(error(400, "temperature is unsupported"), "Fine"))
    assert (reply.text, len(reply.warnings)) == ("Fine", 1)
    with pytest.raises(ModelError, match="valid key"):
        stream(kind, in_turn(error(401)))


def test_a_streamed_prompt_is_never_sent_again_as_a_control():
    async def chat(model):
        await model.stream([user("private")], Sampling(), print)
        return await model.stream([user("bad")], Sampling(), print)

    with streaming_server(lambda r: error(500) if r.messages[0]["content"] == "bad" else "OK") as server:
        model = hosted(server.url)
        assert run(model, chat(model)).status == "error"
    sent = [request.messages[0]["content"] for request in server.requests]
    assert (sent.count("private"), sent.count("Say OK.")) == (1, 1)


@pytest.mark.parametrize("size", [1, 2, 7, 30])
@pytest.mark.parametrize("content_type", ["text/event-stream", "text/plain"])
def test_events_do_not_depend_on_where_chunks_end(size, content_type):
    body = (
        'event: a\r\ndata: {"choices": [{"delta": {"content": "é😀"}}]}\r\n\r\n: ping\n\ndata:\n\n'
        'data:{"choices":\ndata: [{"delta": {"content": "!"}, "finish_reason": "stop"}]}\n\ndata: cut'
    ).encode()
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    with streaming_server(in_turn(chunks), content_type=content_type) as server:
        model = hosted(server.url)
        assert run(model, model.stream([user("Hello")], Sampling(), print)).text == "é😀!"


@both
def test_an_emoji_that_is_split_across_events_is_joined(kind):
    events = [
        json.dumps(event) if event != "[DONE]" else event for event in EVENTS[kind](["Hi \ud83d", "\ude00"])
    ]
    reply, shown = stream(kind, in_turn(events))
    assert reply.text == "Hi 😀"
    assert not any("?" in text for text in shown)


def test_a_stream_asks_for_token_counts_unless_the_server_refuses():
    def script(request):
        usage = [{"choices": [], "usage": {"prompt_tokens": 9}}] * ("stream_options" in request.body)
        return [*usage, *EVENTS["openai"](["Hi"])]

    assert stream("openai", script)[0].prompt_tokens == 9
    refusal = error(422, "stream_options: Extra inputs are not permitted")
    reply, _ = stream("openai", lambda request: refusal if "stream_options" in request.body else "Hi")
    assert (reply.text, len(reply.warnings)) == ("Hi", 1)


@both
@pytest.mark.parametrize("streamed", [False, True])
def test_a_server_that_drips_for_ever_meets_a_deadline(kind, streamed):
    def drip(request):
        while not over.wait(0.005):
            yield b" "

    over = threading.Event()
    with streaming_server(drip, kind) as server:
        model, asked = hosted(server.url, kind, replace(BRISK, reply=0.1)), ([user("Hello")], Sampling())
        with pytest.raises(ModelError, match="No reply within"):
            run(model, model.stream(*asked, print) if streamed else model(*asked))
    over.set()


def test_the_deadline_leaves_room_for_long_reasoning():
    assert [Patience().deadline(cap) for cap in (200, 30_000)] == pytest.approx([620, 3600])
