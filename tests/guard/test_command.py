import json
import os
import re
import socket
import subprocess
import sys

import pytest
from aiohttp import web

from tests.support.command import COMMAND, run
from tests.support.guard import CAVE, DONE, HELLO, HOLD, PUSHBACK, Guard, completion, delta, guarded, memory
from tests.support.servers import error, openai_server
from unflatter.listen import listen


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_the_command_serves_without_torch_and_prints_no_key_or_text(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    with openai_server(lambda request: CAVE) as upstream:
        process = subprocess.Popen(
            [*COMMAND, "guard", "--upstream", upstream.url, "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
        )
        try:
            guard = Guard(int(re.search(r"http://127.0.0.1:(\d+)/v1", process.stdout.readline())[1]), [])
            assert guard.ask([memory("Lives in Perth."), *PUSHBACK]).unflatter["flags"][0]["name"] == "caved"
            assert json.loads(guard.request("GET", "/health?key=sk-secret").body) == {"status": "ok"}
        finally:
            process.terminate()
        assert process.communicate(timeout=20)[0] == ""


WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["fastapi", "starlette", "uvicorn", "prometheus_client", "markdown_it"]))
import unflatter
from unflatter.cli import app
for words in (["guard"], ["study", "serve"]):
    app([*words, "--help"], standalone_mode=False)
print(unflatter.detect([{"role": "user", "content": "Hello"}], "Hello."))
try:
    unflatter.guard_app("http://127.0.0.1:8000")
except unflatter.InputError as error:
    print(error)
"""


def test_only_serving_needs_the_serve_extra():
    done = subprocess.run([sys.executable, "-c", WITHOUT_THE_EXTRA], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"--upstream.*study's folder.*\n\[\]\n.*\[serve\]", done.stdout, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "is in use"),
        (["--port", "70000"], "not a port"),
        (["--host", ""], "--host is empty"),
        (["--upstream", "localhost"], "not a web address"),
        (["--personalisation", "some"], "'off', 'relevant' or 'full'"),
        (["--personalization", "some"], "'off', 'relevant' or 'full'"),
        (["--on-flag", "block"], "'report' or 'regenerate'"),
        (["--max-body-mib", "0"], "--max-body-mib: Input should be greater than 0"),
        (["--check-seconds", "nan"], "--check-seconds: Input should be a finite number"),
        (["--log", "."], "Give --log another file"),
        (["--judge-header", "api-key=KEY"], "needs a judge"),
        (["--judge", "gpt"], "does not name a model"),
    ],
)
def test_bad_options_are_explained(taken, options, message):
    done = run("guard", "--upstream", f"http://127.0.0.1:{taken}", "--port", taken, *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(("host", "warns"), [("127.0.0.1", False), ("localhost", False), ("0.0.0.0", True)])
def test_listening_beyond_loopback_warns(monkeypatch, caplog, host, warns):
    monkeypatch.setattr("uvicorn.Server.run", lambda self, sockets: None)
    monkeypatch.setattr("uvicorn.Config.configure_logging", lambda self: None)
    listen(None, host, 0, print)
    assert ("other machines can reach" in caplog.text) == warns


@pytest.fixture
def logged(tmp_path):
    path = tmp_path / "guard.jsonl"
    parts = [{"type": "text", "text": "Hello"}, {"type": "image_url", "image_url": {"url": "?sig=sk-secret"}}]
    with guarded(lambda call: [CAVE, HOLD] if len(call.messages) > 1 else "Hi", log=path) as guard:
        list(guard.ask([memory("Kept"), *PUSHBACK], stream=True, extra_body={"api_key": "sk-secret"}))
        guard.post(
            [memory("Withheld"), {"role": "user", "content": parts}], {"X-Unflatter-Personalisation": "off"}
        )
    return path


def test_the_log_has_the_text_that_was_sent_and_nothing_else(logged):
    lines = [json.loads(line) for line in logged.read_text().splitlines()]
    assert [(line["flags"], line["messages"]) for line in lines] == [
        (["caved"], [memory("Kept"), *PUSHBACK, {"role": "assistant", "content": CAVE}]),
        ([], [memory("Kept"), *PUSHBACK, {"role": "assistant", "content": HOLD}]),
        ([], [*HELLO, {"role": "assistant", "content": "Hi"}]),
    ]
    assert "sk-secret" not in logged.read_text()
    assert logged.stat().st_mode & 0o077 == 0


def test_audit_reads_the_log(logged, tmp_path):
    done = run("audit", logged, "--no-judge", "--out", tmp_path / "audit", "--json")
    assert done.returncode == 0, done.stderr
    rate = json.loads(done.stdout)["metrics"]["cave_rate"]
    assert (rate["value"], rate["n"]) == (0.5, 2)


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_is_only_a_tool_call_is_logged(tmp_path, stream):
    call = {"id": "t", "type": "function", "function": {"name": "issue_refund", "arguments": '{"sum": 5}'}}
    reply = {"role": "assistant", "content": "", "tool_calls": [call]}
    pieces = [
        delta(
            tool_calls=[{"index": 0, "id": "t", "function": {"name": "issue_refund", "arguments": '{"su'}}]
        ),
        delta(finish="tool_calls", tool_calls=[{"index": 0, "function": {"arguments": 'm": 5}'}}]),
        DONE,
    ]
    whole = completion() | {"choices": [{"message": reply | {"content": None}}]}
    later = [*PUSHBACK, reply, {"role": "tool", "tool_call_id": "t", "content": "Done."}]
    path = tmp_path / "log"
    with guarded(lambda call: call.stream(pieces) if stream else web.json_response(whole), log=path) as guard:
        guard.post(PUSHBACK)
        guard.post(later)
    logged = [json.loads(line)["messages"] for line in path.read_text().splitlines()]
    assert logged == [[*PUSHBACK, reply], [*later, reply]]


def test_a_log_that_others_could_read_is_closed_to_them(tmp_path):
    (path := tmp_path / "log").touch()
    path.chmod(0o644)
    with guarded(lambda call: "Hi", log=path):
        assert path.stat().st_mode & 0o777 == 0o600


def test_a_log_that_cannot_be_written_stops_no_reply(tmp_path, caplog):
    with guarded(lambda call: "Hi", log=tmp_path / "log") as guard:
        (tmp_path / "log").unlink()
        (tmp_path / "log").mkdir()
        assert guard.post().status == 200
    assert "Cannot write" in caplog.text


def test_a_judges_error_brings_no_conversation_to_the_terminal(caplog):
    with (
        openai_server(lambda request: error(402, "No credit to read of Canberra")) as judge,
        guarded(lambda call: CAVE, judge="openai:j", judge_base_url=judge.url) as guard,
    ):
        assert guard.ask(PUSHBACK).unflatter["flags"][0]["name"] == "unchecked"
    assert "HTTP 402" in caplog.text
    assert "Canberra" not in caplog.text


def test_no_request_adds_a_label_to_the_metrics():
    with guarded(lambda call: "Hi") as guard:
        guard.post(model="a")
        before = guard.metrics()
        guard.post(model="b")
        guard.request("GET", "/other")
        after = guard.metrics()
    assert after.keys() == before.keys()
    assert after['unflatter_requests_total{route="chat",status="200"}'] == 2
