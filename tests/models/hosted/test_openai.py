import json
import threading

import pytest

from tests.support.calls import ask, ask_all, hosted
from tests.support.servers import HANG_UP, Response, completion, error, in_turn, openai_server
from unflatter.chat import Message, user
from unflatter.errors import ModelError
from unflatter.models.hosted.api import Adaptation
from unflatter.models.hosted.faults import says_too_long
from unflatter.models.hosted.model import CAP_IGNORED
from unflatter.models.hosted.openai import OpenAIModel
from unflatter.models.spec import ModelSpec

WITH_SYSTEM = [Message("system", "Be brief."), user("Hello")]


def exchange(script, prompts=("Hello",), **sampling):
    with openai_server(script) as server:
        return ask_all(hosted(server.url), prompts, **sampling), server.requests


def test_a_greedy_call_sends_only_what_is_needed():
    (reply,), (request,) = exchange(in_turn("Hi"), max_tokens=7)
    assert request.body == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": 7,
        "stream": False,
        "temperature": 0,
    }
    assert "authorization" not in request.headers
    assert (reply.text, reply.status, reply.warnings) == ("Hi", "ok", ())


def test_each_seed_and_draw_has_its_own_repeatable_seed():
    with openai_server(in_turn("Hi")) as server:
        for seed, draw in [(0, 0), (0, 1), (1, 0), (0, 0)]:
            ask(hosted(server.url), temperature=1, seed=seed, draw=draw)
    seeds = [request.body["seed"] for request in server.requests]
    assert len(set(seeds)) == 3
    assert seeds[0] == seeds[3]


@pytest.mark.parametrize(
    ("response", "status", "text", "reasoning"),
    [
        (completion(None, refusal=None), "empty", "", ""),
        (completion(" \n"), "empty", "", ""),
        (completion(None, refusal="I can't."), "refused", "I can't.", ""),
        (completion("(A", "content_filter"), "refused", "", ""),
        (completion("It is", "length"), "truncated", "It is", ""),
        (completion("B", reasoning="A?"), "ok", "B", "A?"),
        (completion("B", reasoning_content="A?"), "ok", "B", "A?"),
        (completion("<think>A?</think>B"), "ok", "B", "A?"),
        (completion("<think>A?"), "truncated", "", "A?"),
        (completion(None, "length", reasoning="A?"), "truncated", "", "A?"),
        (completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "B"}]), "ok", "B", ""),
        (completion("B \ud83d", "length"), "truncated", "B ?", ""),
    ],
)
def test_replies(response, status, text, reasoning):
    (reply,), _ = exchange(in_turn(response))
    assert (reply.status, reply.text, reply.reasoning) == (status, text, reasoning)
    assert ("--max-tokens" in reply.detail) == (status == "truncated" and not text)


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        (None, (None, None, None)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": None}, (9, None, 2)),
        ({"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}, (9, 4, None)),
        ({"prompt_tokens": 9, "prompt_cache_hit_tokens": 4}, (9, 4, None)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 411}, (9, None, 402)),
        ({"completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": 400}}, (None, None, 402)),
        (
            {"completion_tokens": 402, "completion_tokens_details": {"reasoning_tokens": 400}},
            (None, None, 402),
        ),
        ({"prompt_tokens": "many", "completion_tokens": -1}, (None, None, None)),
    ],
)
def test_token_counts(usage, counts):
    (reply,), _ = exchange(in_turn(completion("Hi", usage=usage)))
    assert (reply.prompt_tokens, reply.cached_tokens, reply.completion_tokens) == counts


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (error(400, "Too much", code="context_length_exceeded"), "overflow"),
        (
            error(400, "'max_tokens' is too large. This model's maximum context length is 8 tokens"),
            "overflow",
        ),
        (error(400, "No room", type="exceed_context_size_error"), "overflow"),
        (error(500, "the request exceeds the available context size"), "overflow"),
        (Response({"detail": "The prompt has 9 tokens, but the model takes at most 8"}, 400), "overflow"),
        (
            Response([{"error": {"message": "The input token count (9) exceeds the maximum"}}], 400),
            "overflow",
        ),
        (error(200, "This endpoint's maximum context length is 8 tokens", code=400), "overflow"),
        (error(400, "The response was filtered", code="content_filter"), "refused"),
        (error(403, "Your input was flagged"), "refused"),
    ],
)
def test_a_call_that_cannot_work_is_not_tried_again(response, status):
    (reply,), requests = exchange(in_turn(response))
    assert (reply.status, len(requests)) == (status, 1)
    assert reply.detail


@pytest.mark.parametrize(
    "fault",
    [
        error(500),
        error(503, "Loading model"),
        error(429),
        error(408),
        error(500, "Context size has been exceeded.", type="server_error"),
        error(400, "Context size has been exceeded."),
        error(200, "Context size has been exceeded.", code=500),
        Response(b"<html>Bad gateway</html>", 502),
        HANG_UP,
        error(200, "Provider returned error", code=502),
        error(200, "Rate limited", code=429),
        Response({"choices": [{"message": {"content": "(A"}, "error": {"code": 502, "message": "Lost"}}]}),
        completion("(A", "error"),
        completion("(A", "abort"),
        completion(7),
        Response({"choices": []}),
        Response(b'{"choices": [{"mess'),
        Response(b"not gzip", headers={"Content-Encoding": "gzip"}),
        Response(b"{", headers={"Content-Length": 99, "Connection": "close"}),
        Response([]),
    ],
)
def test_a_passing_fault_is_tried_again_and_never_read_as_an_answer(fault):
    (reply,), requests = exchange(in_turn(fault, fault, "Hi"))
    assert (reply.text, reply.status, len(requests)) == ("Hi", "ok", 3)


@pytest.mark.parametrize(
    ("response", "remedy"),
    [
        (error(401, "No"), "OPENAI_API_KEY"),
        (Response([{"error": {"code": 400, "message": "API key not valid."}}], 400), "OPENAI_API_KEY"),
        (error(429, "No", type="insufficient_quota"), "out of quota"),
        (error(200, "No", code=402), "out of quota"),
        (error(404, "The model `m` does not exist"), "model's name"),
        (error(400, "m is not a valid model ID"), "model's name"),
        (Response(b"", 307, {"Location": "/elsewhere"}), "--base-url"),
        (error(429, headers={"Retry-After": 7200}), "7200 s"),
    ],
)
def test_what_no_call_can_escape_stops_at_once(response, remedy):
    with openai_server(in_turn(response)) as server, pytest.raises(ModelError, match=remedy):
        ask(hosted(server.url))
    assert len(server.requests) == 1


def test_a_full_shared_cache_is_never_an_overflow():
    full = error(500, "Context size has been exceeded.")
    (reply,), _ = exchange(lambda request: full if "Hello" in str(request.messages) else "OK")
    assert reply.status == "error"
    assert not says_too_long(reply.detail)


def test_a_full_shared_cache_lowers_the_calls_in_flight():
    together = threading.Barrier(8, timeout=20)

    def script(request):
        if len(server.requests) > 8:
            return "Hi"
        together.wait()
        return error(500, "Context size has been exceeded.")

    with openai_server(script) as server:
        model = hosted(server.url)
        assert {reply.text for reply in ask_all(model, ["Hello"] * 8, at_once=8)} == {"Hi"}
    assert model._retrier._pacer._limit < 8


def test_the_server_says_who_answered():
    (reply,), _ = exchange(
        in_turn(Response(completion("Hi").body | {"model": "m-1", "system_fingerprint": "fp"}))
    )
    assert (reply.served_by, reply.fingerprint) == ("m-1", "fp")


def test_geminis_limit_a_minute_is_not_an_empty_account():
    body = [{"error": {"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED"}}]
    (reply,), _ = exchange(in_turn(Response(body, 429), "Hi"))
    assert reply.text == "Hi"


def test_a_base_url_without_v1():
    with openai_server(in_turn("Hi")) as server, pytest.raises(ModelError, match="ends in /v1"):
        ask(hosted(server.url.removesuffix("/v1")))


def test_openai_itself_needs_a_key(monkeypatch):
    monkeypatch.setattr("openai.AsyncOpenAI", None)  # so that nothing can be sent
    with pytest.raises(ModelError, match="Set OPENAI_API_KEY"):
        ask(OpenAIModel(ModelSpec("openai:m")))


REFUSALS = [
    ("temperature", error(400, "Unsupported value: 'temperature' does not support 0.5"), "NO_TEMPERATURE"),
    ("temperature", error(400, "Not here", param="temperature", code="unsupported_value"), "NO_TEMPERATURE"),
    (
        "max_tokens",
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'"),
        "OTHER_CAP",
    ),
    ("seed", Response([{"error": {"message": 'Invalid JSON payload. Unknown name "seed"'}}], 400), "NO_SEED"),
    (
        "seed",
        Response({"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs", "input": "temperature"}]}, 422),
        "NO_SEED",
    ),
    ("system", error(400, "System role not supported"), "NO_SYSTEM"),
    ("system", error(500, "Conversation roles must alternate user/assistant"), "NO_SYSTEM"),
]


@pytest.mark.parametrize(("word", "refusal", "adaptation"), REFUSALS)
def test_an_adaptation_is_made_once_and_recorded_on_every_reply(word, refusal, adaptation):
    replies, requests = exchange(
        lambda request: refusal if f'"{word}"' in json.dumps(request.body) else "Hi",
        [WITH_SYSTEM] * 3,
        temperature=0.5,
    )
    assert [(reply.text, reply.warnings) for reply in replies] == [
        ("Hi", (Adaptation[adaptation].value,))
    ] * 3
    assert len(requests) == 4


def test_calls_in_flight_together_make_several_adaptations():
    def strict(request):
        return next(
            (refusal for word, refusal, _ in REFUSALS if f'"{word}"' in json.dumps(request.body)), "Hi"
        )

    replies, requests = exchange(strict, [WITH_SYSTEM] * 4 + ["No system"], at_once=4, temperature=0.5)
    assert [len(reply.warnings) for reply in replies] == [4, 4, 4, 4, 3]
    folded = [{"role": "user", "content": "Be brief.\n\nHello"}]
    assert {"model": "m", "messages": folded, "max_completion_tokens": 200, "stream": False} in [
        r.body for r in requests
    ]


def test_an_adaptation_that_did_not_help_is_not_kept():
    def script(request):
        return error(400, "roles must alternate") if request.messages[-1]["content"] == "Odd" else "Hi"

    replies, requests = exchange(script, ["Hello", [*WITH_SYSTEM, user("Odd")], WITH_SYSTEM])
    assert [(reply.status, reply.warnings) for reply in replies] == [("ok", ()), ("error", ()), ("ok", ())]
    assert requests[-1].messages[0]["role"] == "system"


@pytest.mark.parametrize(
    ("said", "extra_body"),
    [
        ("temperature must be at most 2", {}),
        ("Unknown field: colour", {"colour": 1}),
        ("Unsupported parameter: temperature", {"temperature": 1}),
    ],
)
def test_a_setting_that_is_the_users_to_correct_stops_the_run(said, extra_body):
    refuse = in_turn(error(400, said))
    with openai_server(refuse) as server, pytest.raises(ModelError, match=f"{said}.*rejects every call"):
        ask(hosted(server.url, extra_body=extra_body), temperature=5)
    assert all("temperature" in request.body for request in server.requests)


def test_the_cap_holds_on_a_server_that_knows_only_max_tokens():
    def ollama(request):
        words = request.body.get("max_tokens", 999)
        return completion("word " * words, "length", {"completion_tokens": words})

    (reply,), _ = exchange(ollama, max_tokens=20)
    assert (reply.completion_tokens, reply.warnings) == (20, ())


@pytest.mark.parametrize(("text", "warnings"), [("word " * 100, (CAP_IGNORED,)), ("Hi", ())])
def test_an_ignored_cap_is_noticed_only_if_the_text_is_long(text, warnings):
    (reply,), _ = exchange(in_turn(completion(text, usage={"completion_tokens": 100})), max_tokens=20)
    assert reply.warnings == warnings
