import asyncio
import socket
import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.calls import BRISK, ask, ask_all, hosted, run
from tests.support.servers import Response, error, in_turn, openai_server
from unflatter.chat import Sampling, user
from unflatter.errors import ModelError
from unflatter.models import before_each_request
from unflatter.models.hosted.faults import http_fault, retry_after
from unflatter.models.hosted.retries import TRIES, Pacer, Patience


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "soon"}, 2),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}, 0),
    ],
)
def test_reading_retry_after(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_as_a_date():
    assert retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(
        100, abs=5
    )


@given(st.integers(300, 599), st.text(), st.text())
def test_any_error_response_can_be_read(status, header, body):
    fault = http_fault(status, {"retry-after": header}, body)
    assert fault.message.startswith(f"HTTP {status}")
    assert fault.retry_after is None or fault.retry_after >= 0


def timed(script, clock, times):
    return lambda request: times.append(clock.now()) or script(request)


def test_the_wait_asked_for_is_kept_and_shown_once(caplog, clock):
    slow_down, times = error(429, "Slow down", {"retry-after-ms": 100, "Retry-After": 9999}), []
    with openai_server(timed(in_turn(slow_down, slow_down, "Hi"), clock, times)) as server:
        assert ask(hosted(server.url, patience=replace(BRISK, busy=30))).text == "Hi"
    first, second, third = times
    assert min(second - first, third - second) >= 0.1
    (warning,) = [record for record in caplog.records if record.name == "unflatter"]
    assert warning.levelname == "WARNING"
    assert "Waiting 0.1 s" in warning.message


def test_refusals_in_a_row_pause_calls_that_have_not_been_sent(clock):
    async def wait_of_a_new_call(refusals):
        pacer, start = Pacer(), clock.now()
        for _ in range(refusals):
            pacer.refused(start, wait=1000)
        async with pacer:
            return clock.now() - start

    assert asyncio.run(wait_of_a_new_call(2)) < 1000 <= asyncio.run(wait_of_a_new_call(3))


def test_calls_that_are_refused_together_all_wait(clock):
    slow_down, times, together = error(429, headers={"Retry-After": 2}), [], threading.Barrier(3, timeout=20)

    def script(request):
        if len(times) > 3:
            return "Hi"
        together.wait()
        return slow_down

    with openai_server(timed(script, clock, times)) as server:
        ask_all(hosted(server.url, patience=replace(BRISK, busy=30)), ["Hello"] * 3, at_once=3)
    assert min(times[3:]) - times[0] >= 2


def test_calls_in_flight_fall_under_429s_and_recover():
    served, refused = [], []

    def script(request):
        if len(served) < 100 and request.in_flight > 3:
            refused.append(request)
            return error(429)
        time.sleep(0.03 if len(served) > 200 else 0.01)
        served.append(request)
        return "Hi"

    with openai_server(script) as server:
        replies = ask_all(hosted(server.url, patience=replace(BRISK, busy=30)), ["Hello"] * 300, at_once=16)
    assert {reply.status for reply in replies} == {"ok"}
    assert len(refused) < 50  # without pacing, hundreds
    assert max(request.in_flight for request in served[200:]) >= 8


def test_a_loading_server_is_waited_for():
    with openai_server(in_turn(*[error(503, "Loading model")] * (TRIES + 3), "Hi")) as server:
        assert ask(hosted(server.url, patience=replace(BRISK, busy=30))).text == "Hi"


def test_a_wrong_address_fails_with_the_default_patience():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match="that the server is running"):
            ask(hosted(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", patience=Patience()))


@pytest.mark.parametrize("response", [error(500), error(403), error(429), Response(b"<html>Welcome</html>")])
@pytest.mark.parametrize("good_calls", [0, 1])
def test_a_service_that_stays_down_stops_the_run(response, good_calls):
    with openai_server(in_turn(*["Hi"] * good_calls, response)) as server, pytest.raises(ModelError):
        ask_all(hosted(server.url), ["Hello"] * 20, at_once=4)


@pytest.mark.parametrize("response", [error(500), error(502), error(404, "No tunnel")])
def test_an_outage_longer_than_a_calls_tries_loses_nothing(response):
    with openai_server(in_turn("Hi", *[response] * (2 * TRIES), "Hi")) as server:
        replies = ask_all(hosted(server.url, patience=replace(BRISK, outage=30)), ["One", "Two", "Three"])
    assert [reply.text for reply in replies] == ["Hi"] * 3


@pytest.mark.parametrize("response", [error(500), error(400), error(429, "Request too large for your limit")])
@pytest.mark.parametrize(
    "prompts", [["Good", "Bad", "Good"], ["Bad"] * 7], ids=["among others", "on resuming"]
)
def test_a_prompt_that_always_fails_is_an_error_reply(response, prompts):
    with openai_server(lambda request: response if "Bad" in str(request.messages) else "Hi") as server:
        replies = ask_all(hosted(server.url), prompts)
    assert [reply.status for reply in replies] == ["error" if p == "Bad" else "ok" for p in prompts]
    assert f"HTTP {response.status}" in replies[1].detail


def test_one_call_is_not_throttled_for_ever():
    with openai_server(lambda request: error(429) if "Bad" in str(request.messages) else "Hi") as server:
        model = hosted(server.url, patience=replace(BRISK, busy=30, longest_wait=0.1))
        assert [reply.status for reply in ask_all(model, ["Good", "Bad"])] == ["ok", "error"]


def test_a_restart_is_waited_out_and_a_server_that_stays_gone_is_not(clock):
    async def scenario(model, server):
        await model([user("One")], Sampling())
        server.stop()
        call = asyncio.create_task(model([user("Two")], Sampling()))
        while clock.skipped < 5 and not call.done():
            await asyncio.sleep(0)
        with openai_server(in_turn("Back"), server.server_port) as restarted:
            assert (await call).text == "Back"
        assert len(restarted.requests) == 1
        with pytest.raises(ModelError, match="has been gone"):
            await model([user("Three")], Sampling())

    with openai_server(in_turn("Hi")) as server:
        model = hosted(server.url, patience=Patience())
        run(model, scenario(model, server))


def test_a_server_that_never_replies():
    over = threading.Event()
    with openai_server(lambda request: over.wait() and "Hi") as server:
        with pytest.raises(ModelError, match="No reply within"):
            ask(hosted(server.url, patience=replace(BRISK, reply=0.05)))
        over.set()


@pytest.mark.parametrize("response", [error(429), error(500), error(400, "temperature is unsupported")])
def test_a_veto_stops_a_call_before_its_next_request(response):
    def check():
        if server.requests:
            raise LookupError("erased")

    with (
        openai_server(in_turn(response)) as server,
        before_each_request(check),
        pytest.raises(LookupError, match="erased"),
    ):
        ask(hosted(server.url))
    assert len(server.requests) == 1


def test_a_call_that_could_be_vetoed_is_never_another_calls_control():
    with openai_server(lambda request: error(500) if "Bad" in str(request.messages) else "Hi") as server:
        model = hosted(server.url)
        with before_each_request(lambda: None):
            ask(model, "Private")
        assert ask(model, "Bad").status == "error"
    sent = [request.messages[0]["content"] for request in server.requests]
    assert (sent.count("Private"), sent.count("Say OK.")) == (1, 1)
