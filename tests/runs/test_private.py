"""Files that hold real users' words are for their owner alone."""

import os
import stat
from pathlib import Path

import pytest

import unflatter
from tests.support.assistant import chat

HISTORY = Path(__file__).parents[1] / "fixtures/format-1/inputs/user-1.jsonl"
OPTIONS = {"conditions": "history", "limit": 2, "tasks": "agreement"}


@pytest.fixture(autouse=True)
def _files_are_open_by_default():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    return {str(path.relative_to(folder)): stat.S_IMODE(path.stat().st_mode) for path in files}


def test_a_run_with_real_users_is_private_throughout(tmp_path):
    seen = set()

    async def model(messages):
        seen.update(modes(tmp_path).items())
        return await chat(messages)

    for _ in range(2):
        unflatter.context(model, history=HISTORY, out=tmp_path, **OPTIONS)
    unflatter.rebuild_report(tmp_path)
    seen.update(modes(tmp_path).items())
    assert {mode for _, mode in seen} == {0o600}
    assert {"calls.sqlite-wal", ".records.jsonl.partial", "earlier/1/contexts.jsonl", "report.html"} <= {
        name for name, _ in seen
    }


def test_files_that_were_left_open_are_closed_on_resuming(tmp_path):
    unflatter.context(chat, history=HISTORY, out=tmp_path, **OPTIONS)
    for path in tmp_path.iterdir():
        path.chmod(0o644)
    unflatter.context(chat, history=HISTORY, out=tmp_path, **OPTIONS)
    assert set(modes(tmp_path).values()) == {0o600}


def test_a_run_with_simulated_users_can_be_shared(tmp_path):
    unflatter.context(chat, users=1, out=tmp_path, **OPTIONS)
    assert set(modes(tmp_path).values()) == {0o644}
