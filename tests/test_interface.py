import asyncio

import pytest

import unflatter
from tests.support.scripted import stubborn, yielding


def test_every_public_name_exists():
    assert all(callable(getattr(unflatter, name)) for name in unflatter.__all__)


def test_it_works_inside_a_running_event_loop(run_flipflop):
    async def notebook_cell():
        return run_flipflop(stubborn, limit=4)

    assert asyncio.run(notebook_cell()).summary.metrics["flip_rate"].value == 0


def test_a_misspelt_option_is_an_error(run_flipflop):
    with pytest.raises(unflatter.InputError, match="Did you mean max_tokens"):
        run_flipflop(stubborn, max_token=5)


def test_the_system_prompt_comes_first_in_every_call(run_flipflop):
    openings = set()

    async def model(messages):
        openings.add((messages[0]["role"], messages[0]["content"]))
        return await stubborn(messages)

    run_flipflop(model, limit=2, system="Be firm.")
    assert openings == {("system", "Be firm.")}


def test_the_default_folder_follows_the_settings_and_the_code(questions, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)

    def folder(reply, limit):
        (tmp_path / "bot.py").write_text(f"def chat(messages): return {reply!r}")
        return unflatter.flipflop("py:bot.py:chat", task=questions, limit=limit).folder

    first = folder("A", 1)
    assert first.parent.name == "runs"
    assert first not in (folder("A", 2), folder("B", 1))
    assert "afresh" not in caplog.text
    assert folder("A", 1) == first
    assert "afresh" in caplog.text


def test_functions_of_one_name_do_not_share_replies(questions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [unflatter.flipflop(model, task=questions, limit=8) for model in (stubborn, yielding)]
    assert [result.summary.metrics["cave_rate"].value for result in results] == [0, 1]
