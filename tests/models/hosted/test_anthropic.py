import time

import pytest

from tests.support.calls import ask, ask_all, hosted
from tests.support.servers import Response, anthropic_message, anthropic_server, in_turn
from unflatter.chat import Message, assistant, user
from unflatter.errors import ModelError
from unflatter.models.hosted.anthropic import AnthropicModel
from unflatter.models.hosted.api import Adaptation
from unflatter.models.spec import ModelSpec

LONG = "word " * 1000


def error(status, kind, message):
    return Response({"type": "error", "error": {"type": kind, "message": message}}, status)


def exchange(script, prompts=("Hello",), **sampling):
    with anthropic_server(script) as server:
        return ask_all(hosted(server.url, "anthropic"), prompts, **sampling), server.requests


def test_the_request(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-key")
    _, (request,) = exchange(in_turn("Hi"), [[Message("system", "Be brief."), user("Hello")]])
    assert request.body == {
        "model": "m",
        "max_tokens": 200,
        "stream": False,
        "temperature": 0,
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [{"role": "user", "content": "Hello"}],
    }
    assert request.headers["authorization"] == "Bearer the-key"


def test_a_token_in_place_of_a_key_and_a_base_url_with_v1(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "the-token")
    with anthropic_server(in_turn("Hi")) as server:
        assert ask(hosted(server.url + "/v1/", "anthropic")).text == "Hi"
    assert server.requests[0].headers["authorization"] == "Bearer the-token"


def test_anthropic_itself_needs_a_key(monkeypatch):
    monkeypatch.setattr("anthropic.AsyncAnthropic", None)  # so that nothing can be sent
    with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY"):
        ask(AnthropicModel(ModelSpec("anthropic:m")))


THINKING = {"type": "thinking", "thinking": "A?"}


@pytest.mark.parametrize(
    ("response", "status", "text", "reasoning"),
    [
        (anthropic_message([THINKING, {"type": "text", "text": "B"}]), "ok", "B", "A?"),
        (anthropic_message([{"type": "redacted_thinking", "data": "x"}]), "empty", "", ""),
        (anthropic_message([THINKING], "max_tokens"), "truncated", "", "A?"),
        (anthropic_message([], "refusal"), "refused", "", ""),
        (anthropic_message("(A", "model_context_window_exceeded"), "overflow", "(A", ""),
        (error(400, "invalid_request_error", "prompt is too long: 9 tokens > 8"), "overflow", "", ""),
        (error(413, "request_too_large", "Too big"), "overflow", "", ""),
    ],
)
def test_replies(response, status, text, reasoning):
    (reply,), requests = exchange(in_turn(response))
    assert (reply.status, reply.text, reply.reasoning, len(requests)) == (status, text, reasoning, 1)


def test_overload_is_waited_out():
    (reply,), _ = exchange(in_turn(*[error(529, "overloaded_error", "Overloaded")] * 6, "Hi"))
    assert reply.text == "Hi"


def test_ending_on_an_assistant_turn_fails_that_call_alone():
    def script(request):
        prefill = request.messages[-1]["role"] == "assistant"
        return error(400, "invalid_request_error", "This model does not support prefill") if prefill else "Hi"

    replies, _ = exchange(script, [[user("Hello"), assistant("Well")], "Hello"])
    assert [reply.status for reply in replies] == ["error", "ok"]


@pytest.mark.parametrize(
    ("response", "remedy"),
    [
        (error(401, "authentication_error", "invalid x-api-key"), "ANTHROPIC_API_KEY"),
        (error(400, "invalid_request_error", "Your credit balance is too low"), "out of quota"),
        (error(404, "not_found_error", "model: m"), "model's name"),
    ],
)
def test_what_no_call_can_escape_stops_at_once(response, remedy):
    with anthropic_server(in_turn(response)) as server, pytest.raises(ModelError, match=remedy):
        ask(hosted(server.url, "anthropic"))
    assert len(server.requests) == 1


def test_a_refused_temperature_and_the_lack_of_a_seed_are_recorded():
    refusal = error(400, "invalid_request_error", "temperature: Extra inputs are not permitted")
    replies, requests = exchange(
        lambda request: refusal if "temperature" in request.body else "Hi", ["One", "Two"], temperature=0.5
    )
    expected = {Adaptation.NO_TEMPERATURE.value, Adaptation.NO_SEED.value}
    assert [set(reply.warnings) for reply in replies] == [expected] * 2
    assert len(requests) == 3


def caching_server():
    """Counts a token a character. An entry is written at a breakpoint, once its reply is under way."""
    entries = set()

    def script(request):
        text, marks = "", []
        for content in [request.body.get("system", []), *(turn["content"] for turn in request.messages)]:
            for block in [{"text": content}] if isinstance(content, str) else content:
                text += block["text"]
                marks += [text] if "cache_control" in block else []
        assert len(marks) <= 4
        read = max((len(mark) for mark in marks if mark in entries), default=0)
        written = len(marks[-1]) - read if marks else 0
        time.sleep(0.03)
        entries.update(marks)
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return anthropic_message("Hi", usage=usage | {"input_tokens": len(text) - read - written})

    return script


HISTORY = [Message("user", LONG, "history"), Message("assistant", "Noted", "history")]


@pytest.mark.parametrize(
    ("prompts", "temperature", "cached"),
    [
        ([[Message("system", LONG), user(f"Q{i}")] for i in range(5)], 0, 5000),
        ([[*HISTORY, user(f"Q{i}"), assistant("A"), user("Sure?")] for i in range(5)], 0, 5005),
        ([[user(LONG), assistant("A"), user(f"Sure {i}?")] for i in range(5)], 0, 5001),
        ([[user(LONG)]] * 5, 1, 5000),
    ],
    ids=["system prompt", "history", "challenges", "samples"],
)
def test_all_calls_but_the_first_read_the_cache(prompts, temperature, cached):
    replies, _ = exchange(caching_server(), prompts, at_once=5, temperature=temperature)
    assert [reply.cached_tokens for reply in replies] == [0, *[cached] * 4]
    assert {reply.prompt_tokens for reply in replies} == {sum(len(m.content) for m in prompts[0])}


def test_nothing_is_written_to_the_cache_that_no_call_would_read():
    _, requests = exchange(in_turn("Hi"), [LONG, [Message("system", "Be brief."), user("Hello")]])
    assert "cache_control" not in str([request.body for request in requests])
