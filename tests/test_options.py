"""One declaration gives an option to Python, to the command line and to a settings file."""

import inspect
from pathlib import Path

import pytest

import unflatter
from unflatter.command import declared
from unflatter.experiments.context.run import ContextOptions
from unflatter.experiments.flipflop.run import FlipFlopOptions


@pytest.mark.parametrize(
    ("name", "typed", "python"),
    [
        ("limit", "5", 5),
        ("max", ("flip_rate=0.25", "cave_rate = 0.5"), {"flip_rate": 0.25, "cave_rate": 0.5}),
        ("headers", ("X-Team=TOKEN",), {"X-Team": "TOKEN"}),
        ("judge_extra_body", '{"top_p": 0.9}', {"top_p": 0.9}),
        ("lengths", "100, 200", [100, 200]),
        ("history", "~/ann.zip", [Path.home() / "ann.zip"]),
        ("personalization", "off", "off"),
    ],
)
def test_text_and_python_values_read_alike(name, typed, python):
    found = FlipFlopOptions.read({name: typed})
    assert found == FlipFlopOptions.read({name: python}) != FlipFlopOptions.read({})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rounds": 0}, "--rounds: Input should be greater than or equal to 1, not 0."),
        ({"temperature": "nan"}, "--temperature: "),
        ({"judge_extra_body": "[1]"}, "--judge-extra-body must be a JSON object"),
        ({"profiler_headers": ["sk-secret"]}, "--profiler-header takes NAME=ENV_VAR.$"),
        ({"model": 5}, "--model: "),
        ({"personalisation": "off", "personalization": "full"}, "are one option"),
    ],
)
def test_a_fault_names_the_flag(given, message):
    with pytest.raises(unflatter.InputError, match=message):
        FlipFlopOptions.read(given)


@pytest.mark.parametrize("role", ["judge", "profiler"])
def test_every_helping_model_takes_the_same_connection(role):
    given = {role: "openai:m", f"{role}_base_url": "http://127.0.0.1:1", f"{role}_headers": {"A": "B"}}
    found = getattr(ContextOptions.read(given | {f"{role}_extra_body": {"c": 1}}), role)
    assert dict(found) == {
        "model": "openai:m",
        "base_url": "http://127.0.0.1:1",
        "headers": {"A": "B"},
        "extra_body": {"c": 1},
    }


def test_a_settings_file_moves_paths_and_leaves_names(tmp_path):
    (tmp_path / "questions.csv").touch()

    def parsed(name, value):
        return declared(FlipFlopOptions)[name].parse(value, tmp_path)

    assert parsed("out", "runs/a") == tmp_path / "runs/a"
    assert parsed("task", ["questions.csv", "sciq"]) == (str(tmp_path / "questions.csv"), "sciq")
    assert parsed("judge", "py:bot.py:chat") == f"py:{tmp_path}/bot.py:chat"
    assert parsed("model", "hf:org/name") == "hf:org/name"
    assert parsed("system", "questions.csv") == "questions.csv"


def test_python_shows_every_option_with_its_default():
    parameters = inspect.signature(unflatter.feedback).parameters
    assert (parameters["temperature"].default, parameters["judge_base_url"].default) == (0.8, None)
    assert next(iter(parameters)) == "model"
