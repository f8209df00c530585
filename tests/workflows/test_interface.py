import asyncio

import pytest

import unflatter
from tests.support.scripted import stubborn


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


def test_the_default_folder_follows_the_settings(questions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, again, other = (unflatter.flipflop(stubborn, task=questions, limit=n).folder for n in (1, 1, 2))
    assert first == again != other
    assert first.parent.name == "runs"
