"""Models that only the Responses API serves."""

import contextlib
from typing import get_args

import pytest
from openai.types.responses import ResponseStatus
from openai.types.responses.response import IncompleteDetails

from tests.support.calls import ask, ask_all, hosted, run
from tests.support.servers import Response, error, in_turn, response
from tests.support.streams import responses_events, streaming_server
from unflatter.chat import Message, Sampling, ToolCall, user
from unflatter.errors import ModelError
from unflatter.models.hosted.api import Adaptation, ending_of

ONLY_THERE = error(404, "This model is only supported in v1/responses and not in v1/chat/completions.")
THOUGHT = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "A?"}]}
CALL = {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": '{"order": 7}'}


@contextlib.contextmanager
def serving(script, refusal=ONLY_THERE):
    def routed(request):
        if request.path != "/v1/responses":
            return refusal
        result = script(request)
        streamed = request.body["stream"] and isinstance(result, Response) and result.status == 200
        return responses_events(result.body) if streamed else result

    with streaming_server(routed) as server:
        server.more_routes = ("/v1/responses",)
        yield server


def call(script, streamed, show=print):
    with serving(script) as server:
        model, asked = hosted(server.url), ([user("Hello")], Sampling())
        return run(model, model.stream(*asked, show) if streamed else model(*asked))


@pytest.mark.parametrize(
    "refusal",
    [
        ONLY_THERE,
        error(404, "This is not a chat model and thus not supported in the v1/chat/completions endpoint."),
        error(400, "Function tools are not supported in /v1/chat/completions. Use /v1/responses"),
        error(400, "No", code="unsupported_api_for_model"),
        Response({"detail": "Not Found"}, 404),
    ],
)
def test_the_api_is_found_once_with_no_flag(refusal):
    with serving(in_turn(response("Hi")), refusal) as server:
        replies = ask_all(hosted(server.url), [[Message("system", "Be brief."), user("Hello")]] * 2)
    assert [(reply.text, reply.warnings) for reply in replies] == [("Hi", (Adaptation.RESPONSES.value,))] * 2
    assert [request.path for request in server.requests] == ["/v1/chat/completions", *["/v1/responses"] * 2]
    assert server.requests[-1].body == {
        "model": "m",
        "input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}],
        "max_output_tokens": 200,
        "temperature": 0,
        "stream": False,
        "store": False,
    }


def test_calls_in_flight_together_all_find_it_and_adapt_there():
    def script(request):
        refused = error(400, "Unsupported parameter: 'temperature' is not supported in the Responses API")
        return refused if "temperature" in request.body else response("Hi")

    with serving(script) as server:
        model = hosted(server.url, extra_body={"reasoning_effort": "low"})
        replies = ask_all(model, ["Hello"] * 8, at_once=8, temperature=1, max_tokens=5)
    assert {(reply.text, len(reply.warnings)) for reply in replies} == {("Hi", 3)}
    sent = [request.body for request in server.requests if "input" in request.body][-1]
    assert (sent["reasoning"], sent["max_output_tokens"]) == ({"effort": "low"}, 16)
    assert not sent.keys() & {"seed", "reasoning_effort"}


def test_a_server_without_it_is_reported_by_its_first_answer():
    with streaming_server(in_turn(error(404, "No such deployment"))) as server:
        with pytest.raises(ModelError, match="No such deployment"):
            ask(hosted(server.url))
        assert len(server.requests) == 2


def test_a_passing_404_does_not_change_the_api_in_mid_run():
    with streaming_server(in_turn("Hi", error(404, "No tunnel"), "Hi")) as server:
        ask_all(hosted(server.url), ["One", "Two"])
    assert {request.path for request in server.requests} == {"/v1/chat/completions"}


def incomplete(output, reason):
    return response(output, "incomplete", incomplete_details={"reason": reason})


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("sent", "status", "text", "reasoning"),
    [
        (response([THOUGHT, *response("B").body["output"]]), "ok", "B", "A?"),
        (response([]), "empty", "", ""),
        (response([THOUGHT, CALL]), "tool_call", "", "A?"),
        (incomplete([THOUGHT], "max_output_tokens"), "truncated", "", "A?"),
        (incomplete("It is", "max_output_tokens"), "truncated", "It is", ""),
        (incomplete("(A", "content_filter"), "refused", "", ""),
        (response("It is", "incomplete"), "truncated", "It is", ""),
        (
            response([{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]),
            "refused",
            "No.",
            "",
        ),
        (response([], "failed", error={"code": "context_length_exceeded"}), "overflow", "", ""),
    ],
)
def test_replies(sent, status, text, reasoning, streamed):
    reply = call(in_turn(sent), streamed)
    assert (reply.status, reply.text, reply.reasoning) == (status, text, reasoning)
    assert reply.tool_calls == ((ToolCall("refund", '{"order": 7}', "c1"),) if status == "tool_call" else ())


def test_every_ending_in_the_sdk_is_known():
    reasons = get_args(get_args(IncompleteDetails.model_fields["reason"].annotation)[0])
    assert {ending for ending in (*reasons, *get_args(ResponseStatus)) if not ending_of(ending)} == {
        "incomplete"
    }


def test_a_stream_is_shown_as_it_comes_and_counted():
    usage = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 402}
    shown = []
    reply = call(in_turn(response("One two", usage=usage, model="m-1")), True, shown.append)
    assert list(dict.fromkeys(shown)) == ["", "One", "One two"]
    assert (reply.prompt_tokens, reply.cached_tokens, reply.completion_tokens) == (9, 4, 402)
    assert reply.served_by == "m-1"


@pytest.mark.parametrize(
    "fault",
    [
        list(responses_events(response("Half").body))[:-1],
        [{"type": "error", "code": "server_error", "message": "Lost"}],
        response("Half", "failed", error={"code": "server_error", "message": "Lost"}),
    ],
)
def test_a_stream_that_fails_starts_again(fault):
    assert call(in_turn(fault, response("All of it")), streamed=True).text == "All of it"
