"""What the guard has no business with goes through it unchanged, and only to its upstream."""

import asyncio
import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from aiohttp import web

from tests.support.guard import (
    CHAT,
    DONE,
    HELLO,
    USAGE,
    completion,
    delta,
    events,
    guarded,
    memory,
    wait_until,
)
from unflatter.errors import InputError
from unflatter.guard.upstream import base_url

CALL = {"id": "t1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}


def code(response):
    return response.status, json.loads(response.body)["error"]["code"]


def test_both_bodies_pass_byte_for_byte():
    asked = '{ "messages":[{"role":"user","name":"memory","content":"é \\ud83d"}], "top_k": 1.50 }'.encode()
    reply = json.dumps(completion("é") | {"unknown": [1]}, indent=3).encode()
    with guarded(lambda call: web.Response(body=reply, headers={"X-Request-Id": "r1"})) as guard:
        response = guard.request("POST", CHAT, asked)
    assert (guard.calls[0].body, response.body) == (asked, reply)
    assert response.headers["X-Request-Id"] == "r1"
    assert "X-Unflatter-Flags" not in response.headers


def test_a_stream_passes_byte_for_byte():
    pieces = [b": ping\r\n\r\n", *events("Grüße aus Köln", usage=True)]
    with guarded(lambda call: call.stream(pieces)) as guard:
        assert guard.post(stream=True).body == b"".join(pieces)


def test_the_sdk_sends_images_tools_and_unknown_fields_and_gets_tool_calls():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2_000_000}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Where is this?"}, image]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "t1", "content": "Rain"},
    ]
    tools = [{"type": "function", "function": {"name": "weather"}}]
    reply = completion(None)
    reply["choices"][0]["message"]["tool_calls"] = [CALL]
    with guarded(lambda call: web.json_response(reply)) as guard:
        got = guard.ask(messages, tools=tools, extra_body={"top_k": 3})
    assert guard.calls[0].fields == {"model": "m", "messages": messages, "tools": tools, "top_k": 3}
    assert guard.calls[0].request.headers["Authorization"] == "Bearer sk-secret"
    assert got.to_dict() == reply


def test_the_sdk_assembles_a_streamed_tool_call():
    pieces = [
        delta(
            role="assistant", tool_calls=[CALL | {"index": 0, "function": {"name": "f", "arguments": "{"}}]
        ),
        delta(tool_calls=[{"index": 0, "function": {"arguments": "}"}}]),
        delta(finish="tool_calls"),
        DONE,
    ]
    with (
        guarded(lambda call: call.stream(pieces)) as guard,
        guard.sdk.chat.completions.stream(model="m", messages=HELLO) as stream,
    ):
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments == "{}"


def test_words_arrive_before_the_upstream_has_finished():
    seen = threading.Event()

    async def script(call):
        response = await call.stream([delta(content="One")])
        word = "in time" if await asyncio.to_thread(seen.wait, 5) else "late"
        await response.write(b"".join(events(word, usage=True)))
        return response

    with guarded(script) as guard:
        stream = guard.ask(stream=True)
        assert next(stream).choices[0].delta.content == "One"
        seen.set()
        chunks = list(stream)
    assert chunks[1].choices[0].delta.content == "in time"
    assert chunks[-1].usage.to_dict() == USAGE


@pytest.mark.parametrize("stream", [False, True])
def test_an_error_keeps_its_status_body_and_retry_after(stream):
    body = {"error": {"message": "Slow down", "code": "rate_limit"}}
    headers = {"Retry-After": "7", "retry-after-ms": "6500"}
    with (
        guarded(lambda call: web.json_response(body, status=429, headers=headers)) as guard,
        pytest.raises(openai.RateLimitError) as raised,
    ):
        guard.ask(stream=stream)
    assert raised.value.response.json() == body
    assert {name: raised.value.response.headers[name] for name in headers} == headers
    assert len(guard.calls) == 1


@pytest.mark.parametrize("how", ["connection lost", "ended early"])
def test_an_upstream_that_dies_mid_stream_is_an_error_after_the_words_so_far(how):
    async def script(call):
        response = await call.stream([delta(content="One"), b'data: {"id": "c1", "choi'])
        if how == "connection lost":
            call.request.transport.close()
        return response

    with guarded(script) as guard:
        stream = guard.ask(stream=True)
        assert next(stream).choices[0].delta.content == "One"
        with pytest.raises(openai.APIError, match="broke off"):
            next(stream)
        assert guard.metrics()['unflatter_requests_total{route="chat",status="502"}'] == 1


def test_an_upstream_that_dies_mid_body_is_a_502():
    async def script(call):
        call.request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")
        call.request.transport.close()
        await asyncio.sleep(5)

    with guarded(script) as guard:
        assert code(guard.post()) == (502, "upstream_broke")


def test_an_unreachable_upstream_is_a_502_that_names_no_key(caplog):
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        with guarded(None, upstream=f"http://127.0.0.1:{deaf.getsockname()[1]}?key=hush") as guard:
            response = guard.post(headers={"Authorization": "Bearer hush"})
            assert guard.request("GET", "/health").status == 200
    assert code(response) == (502, "upstream_unreachable")
    assert "cannot be reached" in caplog.text
    assert "hush" not in caplog.text + response.body.decode()


@pytest.mark.parametrize("started", [False, True])
def test_a_hang_up_cancels_the_upstream_call(started):
    async def script(call):
        if started:
            await call.stream([delta(content="One")])
        await asyncio.sleep(60)

    with guarded(script) as guard:
        connection = guard.send("POST", CHAT, json.dumps({"messages": HELLO, "stream": started}))
        wait_until(lambda: guard.calls)
        if started:
            connection.getresponse().close()
        assert guard.metrics()["unflatter_requests_in_flight"] == 1
        connection.close()
        wait_until(lambda: guard.calls[0].cancelled)
        metrics = guard.metrics()
    assert metrics["unflatter_requests_in_flight"] == 0
    assert metrics['unflatter_requests_total{route="chat",status="499"}'] == 1


def test_a_hang_up_during_the_upload_is_no_fault(caplog):
    with guarded(None) as guard:
        guard.send("POST", CHAT, b"{", {"Content-Length": "99"}).close()
        wait_until(lambda: 'unflatter_requests_total{route="chat",status="499"}' in guard.metrics())
    assert not guard.calls
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("stream", [False, True])
def test_a_compressed_reply_is_unpacked(stream):
    plain = b"".join(events("Hi")) if stream else json.dumps(completion("Hi")).encode()
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/event-stream" if stream else "text/json"}
    with guarded(lambda call: web.Response(body=gzip.compress(plain), headers=headers)) as guard:
        response = guard.post(stream=stream)
    assert response.body == plain
    assert "Content-Encoding" not in response.headers


def test_headers_of_one_hop_or_origin_stop_at_the_guard():
    back = {"Set-Cookie": "user=ann", "Access-Control-Allow-Origin": "*", "X-Unflatter-Flags": "caved"}
    barred = {
        "Connection": "X-Hop",
        "X-Hop": "1",
        "Proxy-Authorization": "Basic x",
        "Cookie": "site=1",
        "X-Unflatter-Personalisation": "full",
        "X-Forwarded-Host": "localhost",
        "X-Original-URL": "/admin",
        "X-HTTP-Method-Override": "DELETE",
    }
    with guarded(lambda call: web.json_response(completion("Hi"), headers=back)) as guard:
        guard.post()
        response = guard.post(headers=barred | {"Host": "localhost:1", "OpenAI-Project": "p"})
    got = guard.calls[1].request.headers
    assert {name.lower() for name in got} == {"host", "accept-encoding", "content-length", "openai-project"}
    assert got["Host"] == guard.calls[0].request.headers["Host"]
    assert not [name for name in back if name in response.headers]


def test_a_redirect_is_neither_followed_nor_passed_on():
    with guarded(lambda call: web.Response(status=307, headers={"Location": "/elsewhere"})) as guard:
        response = guard.post([memory("Private"), *HELLO])
    assert code(response) == (502, "upstream_redirect")
    assert "Location" not in response.headers
    assert len(guard.calls) == 1


def test_the_environments_proxy_is_not_used(monkeypatch):
    with guarded(lambda call: "Proxy") as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        with guarded(lambda call: "Direct") as guard:
            assert b"Direct" in guard.post().body


def test_only_two_paths_lead_to_the_upstream():
    models = {"object": "list", "data": [{"id": "m", "object": "model"}]}
    with guarded(lambda call: web.json_response(models), path="/base?version=1") as guard:
        assert [model.id for model in guard.sdk.models.list()] == ["m"]
        for path in ("/v1/models/../../admin", "/v1/models/..%2fadmin", "/v1/models/", "/v1/files", "/docs"):
            assert code(guard.request("GET", path)) == (404, "unknown_route")
        assert code(guard.request("DELETE", "/v1/models")) == (405, "unknown_route")
        guard.request("GET", "/v1/models?a=%2F/../b&c=@d")
    assert [call.request.raw_path for call in guard.calls] == [
        "/base/v1/models?version=1",
        "/base/v1/models?version=1&a=%2F/../b&c=%40d",
    ]


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1"),
        ("/", "/v1"),
        ("/v1/", "/v1"),
        ("/api", "/api/v1"),
        ("/v1beta/openai/", "/v1beta/openai"),
        ("/deployments/d/chat/completions", "/deployments/d"),
        ("/chat/completions", ""),
    ],
)
def test_the_upstream_is_found_with_or_without_its_version(given, path):
    with guarded(lambda call: "Hi", path=given) as guard:
        guard.post()
    assert guard.calls[0].request.raw_path == f"{path}/chat/completions"


@pytest.mark.parametrize(
    "address", ["", "localhost:8000", "ftp://hush", "http://", "http://a:hush", "http://[", "http://a:hush@b"]
)
def test_a_bad_upstream_is_refused_without_being_repeated(address):
    with pytest.raises(InputError, match="--upstream") as raised:
        base_url(address)
    assert "hush" not in str(raised.value)


def test_a_body_that_cannot_be_read_goes_no_further():
    bodies = [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b"{}", b'{"messages": "Hi"}', b'{"messages": [1]}']
    with guarded(None) as guard:
        assert [guard.request("POST", CHAT, body).status for body in bodies] == [400] * len(bodies)
    assert not guard.calls


def test_the_body_limit_holds_with_and_without_a_stated_length():
    fits = json.dumps({"messages": HELLO}).encode().ljust(2**20)
    with guarded(lambda call: "Hi", max_body_mib=1) as guard:
        assert guard.request("POST", CHAT, iter([fits])).status == 200
        assert code(guard.request("POST", CHAT, iter([fits, b" "]))) == (413, "body_too_large")
        assert guard.request("POST", CHAT, b"", {"Content-Length": str(2**40)}).status == 413
        with pytest.raises(openai.APIStatusError, match="over 1 MiB"):
            guard.ask([{"role": "user", "content": "x" * 20_000_000}])
    assert len(guard.calls) == 1


def test_a_body_of_very_many_parts_is_refused_and_a_long_conversation_is_not():
    with guarded(lambda call: "Hi") as guard:
        assert guard.post([{}] * 50_001).status == 413
        unparsed = guard.request("POST", CHAT, b'{"messages": [' + b"{}," * 4_000_000)  # or it would be a 400
        assert (unparsed.status, guard.calls) == (413, [])
        assert guard.post(HELLO * 50_000).status == 200


def test_more_streams_than_a_default_pool_holds_are_open_at_once_and_stay_apart():
    everyone = asyncio.Barrier(120)

    async def script(call):
        await asyncio.wait_for(everyone.wait(), 20)
        return call.messages[0]["content"]

    texts = [f"Stream number {number}" for number in range(everyone.parties)]
    with guarded(script) as guard, ThreadPoolExecutor(len(texts)) as pool:
        got = pool.map(lambda text: guard.post([{"role": "user", "content": text}], stream=True).body, texts)
        assert list(got) == [b"".join(events(text)) for text in texts]
