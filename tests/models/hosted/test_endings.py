"""Every reason that a service can give for the end of a reply, sent whole or streamed."""

from typing import get_args

import pytest
from anthropic.types import StopReason
from anthropic.types.beta import BetaStopReason
from openai.types.chat.chat_completion import Choice

from tests.support.calls import hosted, run
from tests.support.servers import Response, anthropic_message, completion
from tests.support.streams import EVENTS, streaming_server
from unflatter.chat import Sampling, user

WHOLE = {"openai": completion, "anthropic": anthropic_message}
STATUSES = {
    "openai": {
        "stop": "ok",
        "length": "truncated",
        "content_filter": "refused",
        "tool_calls": "empty",
        "function_call": "empty",
    },
    "anthropic": {
        "end_turn": "ok",
        "stop_sequence": "ok",
        "max_tokens": "truncated",
        "pause_turn": "truncated",
        "compaction": "truncated",
        "refusal": "refused",
        "model_context_window_exceeded": "overflow",
        "tool_use": "empty",
        "schema_enforcement_failed": "error",
        "server_timeout": "error",
    },
}
PASSED_ON = {"eos": "ok", "STOP": "ok", "MAX_TOKENS": "truncated", "SAFETY": "refused", "refusal": "refused"}
PASSED_ON["content_filter: PROHIBITED_CONTENT"] = "refused"
CASES = [(kind, *case) for kind, cases in STATUSES.items() for case in cases.items()]

streamed_or_not = pytest.mark.parametrize("streamed", [False, True])


def reply_ending(kind, ending, streamed):
    def script(request):
        if request.messages[0]["content"] != "Hello":
            return "OK"
        return EVENTS[kind](["(A)"], ending) if streamed else WHOLE[kind]("(A)", ending)

    return call(kind, script, streamed)


def call(kind, script, streamed=False):
    with streaming_server(script, kind) as server:
        model, asked = hosted(server.url, kind), ([user("Hello")], Sampling())
        return run(model, model.stream(*asked, print) if streamed else model(*asked))


def test_every_ending_in_the_sdks_is_covered_here():
    assert set(get_args(Choice.model_fields["finish_reason"].annotation)) == set(STATUSES["openai"])
    assert {*get_args(StopReason), *get_args(BetaStopReason)} == set(STATUSES["anthropic"])


@streamed_or_not
@pytest.mark.parametrize(("kind", "ending", "status"), CASES + [("openai", *c) for c in PASSED_ON.items()])
def test_only_a_finished_reply_is_ok(kind, ending, status, streamed):
    reply = reply_ending(kind, ending, streamed)
    assert (reply.status, reply.warnings) == (status, ())
    assert reply.usable == (status in ("ok", "truncated"))
    assert reply.usable or reply.detail


@streamed_or_not
@pytest.mark.parametrize("kind", WHOLE)
def test_an_unknown_ending_is_not_trusted_and_is_named(kind, streamed):
    reply = reply_ending(kind, "sunspots", streamed)
    (warning,) = reply.warnings
    assert (reply.status, reply.text) == ("truncated", "(A)")
    assert "sunspots" in warning


@pytest.mark.parametrize("kind", WHOLE)
def test_a_server_that_gives_no_reason_is_still_read(kind):
    assert reply_ending(kind, None, streamed=False).status == "ok"


def test_a_filtered_reply_needs_no_message():
    filtered = Response({"choices": [{"finish_reason": "content_filter"}]})
    assert call("openai", lambda _: filtered).status == "refused"
