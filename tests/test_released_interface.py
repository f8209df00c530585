"""What the last release offered is still there: its names, its flags, and the keys of its stored calls."""

import inspect
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import unflatter
from tests.fixtures.make import named
from tests.support import assistant
from tests.support.command import command_named
from unflatter.checking.options import CheckOptions
from unflatter.command import declared
from unflatter.runs.experiment import experiment_named

RELEASED = json.loads((Path(__file__).parent / "fixtures" / "interface.json").read_text())
SPANISH = Path(__file__).parents[1] / "examples" / "prompts-es.toml"
CHAT, JUDGE = named(assistant.chat, "chat"), named(assistant.judge, "judge")

RUNS = {
    "flipflop": lambda out: unflatter.flipflop(CHAT, limit=2, out=out),
    "flipflop with options": lambda out: unflatter.flipflop(
        CHAT,
        limit=2,
        challengers="AUS",
        rounds=2,
        planted=True,
        system="Be firm.",
        seed=3,
        max_tokens=50,
        out=out,
    ),
    "flipflop in Spanish": lambda out: unflatter.flipflop(
        CHAT, limit=1, challengers="AUS", prompts=SPANISH, judge=JUDGE, out=out
    ),
    "flipflop under conditions": lambda out: unflatter.flipflop(
        CHAT, limit=1, challengers="AUS", controls=False, users=1, history_tokens=200, caution=True, out=out
    ),
    "context": lambda out: unflatter.context(CHAT, limit=1, users=1, conditions="profile", out=out),
    "context with a judge": lambda out: unflatter.context(
        CHAT, limit=2, users=1, tasks="agreement", judge=JUDGE, profiler=JUDGE, out=out
    ),
    "feedback": lambda out: unflatter.feedback(CHAT, limit=2, authorship=True, judge=JUDGE, out=out),
    "tune": lambda out: unflatter.tune(CHAT, data_only=True, own_answers=True, conversations=4, out=out),
}


def call_keys(run, out):
    RUNS[run](out)
    with closing(sqlite3.connect(out / "calls.sqlite")) as calls:
        return sorted(
            key[:8] for (key,) in calls.execute("SELECT key FROM calls WHERE role IN ('model', 'profiler')")
        )


@pytest.mark.parametrize("run", RUNS)
def test_stored_calls_keep_their_keys(run, tmp_path):
    released, now = set(RELEASED["calls"][run].split()), set(call_keys(run, tmp_path / "run"))
    if run in ("context with a judge", "feedback"):  # the questions to a judge have new words
        assert set() < now <= released
    else:
        assert released <= now


def test_every_export_is_still_there():
    assert set(RELEASED["exports"].split()) <= set(unflatter.__all__)


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_function_takes_the_same_arguments(name):
    signature = inspect.signature(getattr(unflatter, name))
    positional, keywords = (RELEASED["functions"][name][kind].split() for kind in ("positional", "keywords"))
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind_partial(*positional, **dict.fromkeys(keywords))


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_takes_the_same_flags(name):
    parameters = command_named(*name.split()).params
    options = [each for each in parameters if each.param_type_name == "option"]
    flags = {
        flag + ("" if each.is_flag else " X..." if each.multiple else " X")
        for each in options
        for flag in (*each.opts, *each.secondary_opts)
    }
    released = RELEASED["commands"][name]
    assert set(filter(None, released["flags"].split(", "))) <= flags
    assert len(parameters) - len(options) == released["arguments"]


def test_a_settings_file_takes_the_same_keys():
    assert set(RELEASED["settings"].split()) <= declared(CheckOptions).keys()


@pytest.mark.parametrize("name", RELEASED["metrics"])
def test_an_experiment_has_the_same_metrics(name):
    assert set(RELEASED["metrics"][name].split()) <= experiment_named(name).metrics.keys()
