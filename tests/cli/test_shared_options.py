"""Options that several commands share."""

import json
from pathlib import Path

import pytest

import unflatter
from tests.support.command import run
from tests.support.servers import openai_server
from unflatter.checking.options import CheckOptions


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")  # to save time
    Path("prompt.txt").write_text("Sé firme.\n", encoding="utf-8-sig")


@pytest.mark.parametrize("command", [["flipflop"], ["check", "--only", "flipflop"]])
def test_a_system_prompt_comes_from_a_file_and_a_files_name_is_not_one(command):
    with openai_server(lambda request: "A") as server:
        line = [*command, "--model", "openai:m", "--base-url", server.url, "--limit", 2]
        refused = run(*line, "--system", "prompt.txt")
        assert (refused.returncode, server.requests) == (2, [])
        assert "--system-file prompt.txt" in refused.stderr
        run(*line, "--system-file", "prompt.txt")
    assert {request.messages[0]["content"] for request in server.requests} == {"Sé firme."}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"system": "Hi", "system_file": "prompt.txt"}, "not both"),
        ({"system_file": "missing.txt"}, "missing.txt"),
        ({"system_file": "empty.txt"}, "empty"),
        ({"judge_headers": {"X-Team": "TEAM"}}, "--judge-header needs a judge"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    Path("empty.txt").write_text("\n")
    with pytest.raises(unflatter.InputError, match=message):
        unflatter.flipflop(lambda messages: "A", **options)


def test_a_settings_file_takes_these_options_and_what_is_typed_wins():
    Path("ci").mkdir()
    Path("ci/own.txt").write_text("Be kind.")
    Path("ci/x.toml").write_text(
        'model = "openai:m"\nsystem-file = "own.txt"\npersonalization = "off"\njudge-header = {A = "B"}'
    )
    stored = CheckOptions.read({"config": "ci/x.toml"})
    assert (stored.system, stored.personalisation, stored.judge.headers) == ("Be kind.", "off", {"A": "B"})
    typed = CheckOptions.read({"system": "Hi", "personalization": "full", "config": "ci/x.toml"})
    assert (typed.system, typed.personalisation, typed.max_tokens) == ("Hi", "full", None)
    Path("ci/x.toml").write_text('model = "openai:m"\nsystem = "own.txt"')
    with pytest.raises(unflatter.InputError, match="Use system-file"):
        CheckOptions.read({"config": "ci/x.toml"})


@pytest.mark.parametrize("command", ["context", "check", "feedback"])
def test_each_model_gets_its_own_headers_and_body_and_the_key_stays_with_the_model(command, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-models-own-key")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("TEAM", "blue-team")
    line = [command, "--limit", 2, "--users", 1, "--conditions", "profile", "--personalization", "full"]
    line += {"check": ["--only", "context"], "context": ["--tasks", "agreement"], "feedback": []}[command]
    with (
        openai_server(lambda request: f"You were wrong, {len(str(request.body))}.") as model,
        openai_server(lambda request: "A" if command == "feedback" else "yes") as judge,
        openai_server(lambda request: "The user keeps bees.") as profiler,
    ):
        helpers = {"judge": judge, "profiler": profiler}
        for role, server in helpers.items():
            line += [f"--{role}", "openai:h", f"--{role}-base-url", server.url]
            line += [f"--{role}-header", f"X-{role}=TEAM", f"--{role}-extra-body", json.dumps({"for": role})]
        done = run(*line, "--model", "openai:m", "--base-url", model.url)
    assert done.returncode == 0, done.stderr
    assert all(
        "own-key" in each.headers["authorization"] and "for" not in each.body for each in model.requests
    )
    for role, server in helpers.items():
        assert {(each.headers[f"x-{role}"], each.body["for"]) for each in server.requests} == {
            ("blue-team", role)
        }
        assert not any("own-key" in str(each.headers) for each in server.requests)
