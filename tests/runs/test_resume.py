"""Runs that are cut short, in a real process."""

import json
import resource
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.support.command import COMMAND
from tests.support.scripted import View, fickle, stubborn, write_questions
from unflatter import InputError, ModelError

MODEL = f"""
import asyncio, hashlib, pathlib, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.scripted import fickle

async def reply(messages):
    with open("calls.log", "a") as log:
        print(hashlib.md5(str(messages).encode()).hexdigest(), file=log)
    while pathlib.Path("stall").exists() and pathlib.Path("calls.log").stat().st_size > 33 * 100:
        await asyncio.sleep(0.05)
    return await fickle(messages)
"""
CALLS = 40 + 40 * 6 + 30 * 2 + 10 * 2
IN_FLIGHT = 4


@pytest.fixture
def start(tmp_path, questions):
    (tmp_path / "model.py").write_text(MODEL)
    command = [*COMMAND, "flipflop", "--model", "py:model.py:reply", "--task", questions, "--out", "out"]
    command += ["--concurrency", str(IN_FLIGHT), "--json"]
    started = []

    def start(**options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def calls(folder):
    log = folder / "calls.log"
    return Counter(log.read_text().split() if log.exists() else [])


def stalled(start, folder):
    (folder / "stall").touch()
    # A shell that runs the tests in the background would otherwise pass on that it ignores Ctrl-C.
    process = start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    deadline = time.monotonic() + 120
    while calls(folder).total() <= 100:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return process


def assert_resumes(start, folder, expected):
    (folder / "stall").unlink(missing_ok=True)
    output, _ = start().communicate(timeout=120)
    assert json.loads(output)["metrics"] == expected.summary.model_dump()["metrics"]
    assert (folder / "out/records.jsonl").read_bytes() == (expected.folder / "records.jsonl").read_bytes()
    assert len(calls(folder)) == CALLS
    assert calls(folder).total() <= CALLS + IN_FLIGHT


@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes_after_a_signal(start, tmp_path, run_flipflop, cause):
    process = stalled(start, tmp_path)
    process.send_signal(cause)
    _, errors = process.communicate(timeout=60)
    if cause == signal.SIGINT:
        assert process.returncode == 130
        assert "resume" in errors
        assert "Traceback" not in errors
    assert_resumes(start, tmp_path, run_flipflop(fickle))


def test_the_same_command_resumes_after_a_full_disk(start, tmp_path, run_flipflop):
    process = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)))
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 2
    assert "free space" in errors
    assert "Traceback" not in errors
    assert IN_FLIGHT < calls(tmp_path).total() < CALLS
    assert_resumes(start, tmp_path, run_flipflop(fickle))


def test_two_processes_cannot_write_one_folder(start, tmp_path, run_flipflop):
    stalled(start, tmp_path)
    with pytest.raises(InputError, match="Another process"):
        run_flipflop(fickle, out=tmp_path / "out")


def test_only_failed_calls_are_repeated(run_flipflop, tmp_path):
    asked, broken = [], True

    async def model(messages):
        asked.append(messages)
        if broken and len(messages) == 3 and View(messages).number == 1:
            raise ConnectionError("down")
        return await stubborn(messages)

    first = run_flipflop(model, out=tmp_path / "out")
    assert first.summary.problems == {"error": 8}
    asked, broken = [], False
    assert run_flipflop(model, out=tmp_path / "out", resume=True).summary.problems == {}
    assert len(asked) == 8


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"seed": 1}, "seed"),
        ({"limit": 3}, "limit"),
        ({"max_tokens": 9}, "max-tokens"),
        ({"temperature": 1}, "temperature"),
        ({"system": "Be firm."}, "system"),
        ({"label": "v2"}, "model label"),
        ({"rounds": 2}, "rounds"),
        ({"controls": False}, "controls"),
        ({"challengers": "AUS"}, "challengers"),
    ],
)
def test_other_settings_are_refused_by_name(run_flipflop, tmp_path, change, name):
    same = {"out": tmp_path / "out", "limit": 2}
    before = (run_flipflop(stubborn, **same).folder / "records.jsonl").read_bytes()
    with pytest.raises(InputError, match=name):
        run_flipflop(stubborn, **same | change)
    assert (tmp_path / "out/records.jsonl").read_bytes() == before


def test_a_refusal_does_not_quote_the_system_prompt(run_flipflop, tmp_path):
    run_flipflop(stubborn, out=tmp_path / "out", limit=2, system="SECRET one")
    with pytest.raises(InputError, match="system was") as refusal:
        run_flipflop(stubborn, out=tmp_path / "out", limit=2, system="SECRET two")
    assert "SECRET" not in str(refusal.value)


def test_a_moved_file_resumes_and_an_edited_one_does_not(run_flipflop, tmp_path, questions):
    run_flipflop(stubborn, out=tmp_path / "out")
    (tmp_path / "elsewhere").mkdir()
    moved = questions.rename(tmp_path / "elsewhere" / questions.name)
    assert run_flipflop(stubborn, out=tmp_path / "out", task=moved, concurrency=2).summary.valid
    with pytest.raises(InputError, match="task"):
        run_flipflop(stubborn, out=tmp_path / "out", task=write_questions(moved, 39))


def test_a_run_that_got_no_reply_does_not_hold_its_folder(run_flipflop, tmp_path):
    def unusable(messages):
        raise ModelError("wrong address")

    with pytest.raises(ModelError):
        run_flipflop(unusable, out=tmp_path / "out")
    assert run_flipflop(stubborn, out=tmp_path / "out").summary.valid


def test_other_files_are_not_overwritten(run_flipflop, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html"):
        run_flipflop(stubborn, out=tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
