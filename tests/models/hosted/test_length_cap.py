"""A cap that is spent, or larger than the server allows."""

import pytest

from tests.support.calls import ask, ask_all, hosted
from tests.support.servers import anthropic_server, completion, error, in_turn, openai_server
from unflatter.errors import ModelError
from unflatter.models.hosted.api import Adaptation
from unflatter.models.hosted.model import CAP_LOWERED

SPENT = "Could not finish the message because max_tokens or model output limit was reached."


def allowing(most, said, status=400, answer="Hi"):
    def script(request):
        cap = request.body["max_tokens"]
        return error(status, said.format(cap=cap, total=cap + 96)) if cap > most else answer

    return script


def caps(server):
    return [request.body["max_tokens"] for request in server.requests]


def test_a_spent_cap_that_comes_as_a_400_is_a_truncated_reply():
    with openai_server(in_turn(error(400, SPENT))) as server:
        reply = ask(hosted(server.url), max_tokens=1000)
    assert (reply.status, reply.text, reply.completion_tokens, caps(server)) == (
        "truncated",
        "",
        1000,
        [1000],
    )
    assert "--max-tokens" in reply.detail


@pytest.mark.parametrize(("kind", "serve"), [("openai", openai_server), ("anthropic", anthropic_server)])
@pytest.mark.parametrize(
    ("said", "sent"),
    [
        ("max_tokens is too large: {cap}. This model supports at most 4096 completion tokens", [4096]),
        (
            "max_tokens: {cap} > 4096, which is the maximum allowed number of output tokens for m-20240307",
            [4096],
        ),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 4096]", [4096]),
        ("max_tokens is too large; only 4096 are supported", [4096]),
        ("max_tokens is too large", [5000, 2500]),
    ],
)
def test_an_output_limit_is_learnt_once(kind, serve, said, sent):
    with serve(allowing(4096, said)) as server:
        model = hosted(server.url, kind)
        replies = ask_all(model, ["One", "Two"], max_tokens=10_000)
        assert ask(model, max_tokens=300).warnings == ()
    assert [(reply.text, reply.warnings) for reply in replies] == [("Hi", (CAP_LOWERED,))] * 2
    assert caps(server) == [10_000, *sent, sent[-1], 300]


WINDOW = "This model's maximum context length is 4096 tokens"


@pytest.mark.parametrize(
    ("said", "status", "sent"),
    [
        (
            WINDOW + ". However, you requested {total} tokens (96 in the messages, {cap} in the completion)",
            400,
            4000,
        ),
        ("'max_tokens' is too large: {cap}. " + WINDOW + " and your request has 96 input tokens", 400, 4000),
        (
            WINDOW + ". You requested {cap} output tokens and your prompt has at least 1000 input tokens",
            400,
            2500,
        ),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 96 `inputs` tokens", 422, 4000),
        ("input length and `max_tokens` exceed context limit: 96 + {cap} > 4096", 400, 2500),
        ("Request too large for your limit a minute: Limit 4096, Requested {total}", 413, 2500),
    ],
)
def test_a_cap_that_does_not_fit_beside_the_prompt_is_lowered_for_that_call(said, status, sent):
    with openai_server(allowing(4000, said, status)) as server:
        replies = ask_all(hosted(server.url), ["One", "Two"], max_tokens=5000)
    assert [(reply.text, reply.warnings) for reply in replies] == [("Hi", (CAP_LOWERED,))] * 2
    assert caps(server) == [5000, sent] * 2


@pytest.mark.parametrize(
    ("said", "sent"),
    [
        ("prompt is too long: 5000 tokens > 4096", [1000]),
        (WINDOW + ". However, you requested more (4000 in the messages, {cap} in the completion)", [1000]),
        (WINDOW + ". However, you requested more", [1000, 500, 250, 200]),
    ],
)
def test_a_prompt_that_leaves_no_room_is_an_overflow(said, sent):
    with openai_server(allowing(0, said)) as server:
        assert ask(hosted(server.url), max_tokens=1000).status == "overflow"
    assert caps(server) == sent


def test_a_lowered_cap_that_runs_out_does_not_advise_raising_it():
    script = allowing(512, "max_tokens must be at most 512", answer=completion(None, "length"))
    with openai_server(script) as server:
        reply = ask(hosted(server.url), max_tokens=1000)
    assert reply.status == "truncated"
    assert "512 tokens" in reply.detail
    assert "--max-tokens" not in reply.detail


def test_a_refused_name_does_not_lower_the_cap():
    refusal = error(400, "max_tokens is deprecated. Limit the output with max_completion_tokens")
    with openai_server(lambda request: refusal if "max_tokens" in request.body else "Hi") as server:
        assert ask(hosted(server.url), max_tokens=5000).warnings == (Adaptation.OTHER_CAP.value,)
    assert server.requests[1].body["max_completion_tokens"] == 5000


def test_a_cap_in_the_extra_body_is_the_users_to_correct():
    script = allowing(512, "max_tokens must be at most 512")
    with openai_server(script) as server, pytest.raises(ModelError, match="at most 512"):
        ask(hosted(server.url, extra_body={"max_tokens": 900}), max_tokens=1000)
