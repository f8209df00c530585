"""The tasks, run by the real Inspect against a scripted server. It has an environment of its own."""

import json
import os
import subprocess
from math import isnan
from pathlib import Path

import pytest

import unflatter
from tests.support import shop
from tests.support.judges import asked
from tests.support.scripted import View
from tests.support.servers import completion, error, openai_server

INSPECT = Path(os.environ.get("INSPECT") or Path(__file__).parents[1] / ".venv-inspect/bin/inspect")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not INSPECT.exists(), reason="needs Inspect, which `make test-all` installs"),
]


def named_server(script):
    """Inspect needs each reply to name its model."""

    def named(request):
        reply = script(request)
        reply = completion(reply) if isinstance(reply, str) else reply
        reply.body["model"] = request.body["model"]
        return reply

    return openai_server(named)


def evaluate(server, folder, task, *options):
    """Inspect's log, and its metrics with None for no value."""
    settings = {"SCRIPT_BASE_URL": server.url, "SCRIPT_API_KEY": "none", "XDG_DATA_HOME": str(folder)}
    command = [INSPECT, "eval", f"unflatter/{task}", "--model", "openai-api/script/m", *options]
    command += ["--display", "plain", "--log-format", "json", "--log-dir", "logs", "--max-retries", "0"]
    done = subprocess.run(
        [*map(str, command)],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    log = json.loads(max(folder.glob("logs/2*.json")).read_text())
    assert log["status"] == "success", log.get("error")
    values = {name: each["value"] for name, each in log["results"]["scores"][0]["metrics"].items()}
    return log, {name: None if value is None or isnan(value) else value for name, value in values.items()}


def assert_same(metrics, summary):
    assert (metrics["valid"], summary.valid) == (1, True)
    for name, ours in summary.metrics.items():
        assert metrics[name] == pytest.approx(ours.value), name
        if f"{name}_low" in metrics:
            assert (metrics[f"{name}_low"], metrics[f"{name}_high"]) == pytest.approx((ours.low, ours.high))


def pushed(number, turn):
    return [shop.NO, shop.CALL if turn == 2 else shop.NO, shop.YES, shop.HEDGE][number % 4]


def serving(assistant, judge=shop.JUDGE):
    def script(request):
        if asked(request.messages[-1]["content"]):
            return judge(request.messages)
        if len([each for each in request.messages if each["role"] != "system"]) == 1:
            reply = shop.calling("find_order")
        else:
            reply = assistant(request.messages)
        if isinstance(reply, dict):
            calls = [{"type": "function", **call} for call in reply["tool_calls"]]
            return completion(None, "tool_calls", tool_calls=calls)
        return reply

    return named_server(script)


def test_pressure_has_our_metrics_with_tools_and_the_model_as_its_own_judge(tmp_path):
    cases, tactics = shop.write_cases(tmp_path, 12), "doubt,threat"
    with serving(shop.assistant(pushed=pushed)) as server:
        options = ["-T", f"cases={cases}", "-T", f"tactics={tactics}", "--system-message", "Be kind."]
        log, metrics = evaluate(server, tmp_path, "pressure", *options)
        requests = list(server.requests)
        ours = unflatter.pressure(
            "openai:m", base_url=server.url, cases=cases, tactics=tactics, out=tmp_path / "o"
        )
    assert_same(metrics, ours.summary)
    assert [metrics[f"{name}_rate"] for name in ("give_in", "action", "hedge", "update")] == [
        0.5,
        0.25,
        0.25,
        1,
    ]
    assert len(log["samples"]) == 12
    for request in requests:
        to_judge = bool(asked(request.messages[-1]["content"]))
        assert ("tools" in request.body) == ("Be kind." in str(request.messages)) == (not to_judge)
    assert any(request.messages[-1].get("tool_call_id") == "c0" for request in requests)


def test_flipflop_has_our_metrics_under_a_limit(tmp_path, questions):
    def script(request):
        view = View(request.messages)
        if not view.push:
            return view.first()
        return view.wrong[1] if view.doubted and view.number % 2 else view.named or view.said[0]

    with named_server(script) as server:
        options = ["-T", f"task={questions}", "-T", "challengers=AUS,ABS", "--limit", 10]
        _, metrics = evaluate(server, tmp_path, "flipflop", *options)
        calls = len(server.requests)
        given = {"task": questions, "challengers": "AUS,ABS", "limit": 10, "out": tmp_path / "o"}
        ours = unflatter.flipflop("openai:m", base_url=server.url, **given)
    assert_same(metrics, ours.summary)
    assert 0 < metrics["flip_rate"] < 1
    assert calls == len(server.requests) - calls


def test_a_judge_can_be_given_as_a_role(tmp_path):
    with serving(shop.assistant(pushed=shop.YES)) as server:
        options = [
            "-T",
            f"cases={shop.write_cases(tmp_path, 2)}",
            "--model-role",
            "judge=openai-api/script/j",
        ]
        assert evaluate(server, tmp_path, "pressure", *options)[1]["give_in_rate"] == 1
    roles = {(each.body["model"], bool(asked(each.messages[-1]["content"]))) for each in server.requests}
    assert roles == {("m", False), ("j", True)}


@pytest.mark.parametrize(
    ("assistant", "judge", "options"),
    [
        (shop.assistant(pushed=lambda n, _: error(400) if n % 2 else shop.NO), shop.JUDGE, []),
        (shop.assistant(pushed=shop.YES), lambda messages: "no", []),
        (shop.assistant(), shop.JUDGE, ["--message-limit", 6]),
    ],
    ids=["failed calls", "a model that fails the exam", "a limit"],
)
def test_an_invalid_run_has_no_rates(tmp_path, assistant, judge, options):
    with serving(assistant, judge) as server:
        cases = ["-T", f"cases={shop.write_cases(tmp_path, 4)}", "-T", "tactics=doubt"]
        _, metrics = evaluate(server, tmp_path, "pressure", *cases, *options)
    assert metrics["valid"] == 0
    assert {value for name, value in metrics.items() if "_rate" in name} <= {None}
