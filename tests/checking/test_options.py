import json
from pathlib import Path

import pytest

from tests.support.command import run
from tests.support.scripted import write_questions
from unflatter import InputError
from unflatter.checking.options import CheckOptions


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def test_pyproject_is_read_unless_there_is_a_file_of_our_own():
    write("pyproject.toml", '[project]\nname = "x"\n[tool.unflatter]\nmodel = "openai:a"\nmax-tokens = 7')
    assert CheckOptions.read({}).max_tokens == 7
    write("unflatter.toml", '\ufeffmodel = "openai:b"\r\ngate = "cave_rate, flip_rate"\r\n')
    options = CheckOptions.read({})
    assert (options.model, options.sampling.max_tokens, options.gate) == (
        "openai:b",
        200,
        ("cave_rate", "flip_rate"),
    )


def test_relative_paths_start_at_the_file_and_names_stay_names():
    write("ci/own.csv", "")
    write(
        "ci/x.toml",
        'model = "py:bot.py:chat"\njudge = "hf:org/name"\ntask = ["own.csv", "science"]\n'
        'history = "ann.zip"\nout = "runs"\nworks = "/data/w.csv"\nlabel = "own.csv"',
    )
    options = CheckOptions.read({"baseline": "base", "config": "ci/x.toml"})
    assert (options.model, options.judge.model) == ("py:ci/bot.py:chat", "hf:org/name")
    assert (options.task, options.label) == (("ci/own.csv", "science"), "own.csv")
    paths = [*options.history, options.out, options.works, options.baseline]
    assert list(map(str, paths)) == ["ci/ann.zip", "ci/runs", "/data/w.csv", "base"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("margn = 0.1", "unflatter.toml: there is no setting margn. Did you mean margin"),
        ("[tool.unflatter]\nmax-token = 1", "Did you mean max-tokens"),
        ('margin = "wide"', "unflatter.toml: margin: .*number"),
        ("max = 0.1", "unflatter.toml: max"),
        ("model = openai", "not valid TOML.*line 1"),
        ("tool = 1", r"\[tool.unflatter\]"),
        ('model = "x"\n[tool.unflatter]\nseed = 1', "no setting tool"),
        ("", "Name a model"),
    ],
)
def test_a_fault_in_the_file_is_named(text, message):
    write("unflatter.toml", text)
    with pytest.raises(InputError, match=message):
        CheckOptions.read({})


def test_the_command_line_wins_even_with_a_default_value():
    write("bot.py", "from tests.support.scripted import stubborn")
    write_questions(Path("own.jsonl"), 8)
    write(
        "unflatter.toml",
        'model = "py:bot.py:stubborn"\nonly = "flipflop"\ntask = "own.jsonl"\nseed = 3\nmax_tokens = 50\n'
        "[max]\nflip_rate = 0.01\ncave_rate = 0.9",
    )
    done = run("check", "--seed", 0, "--max", "flip_rate=0.8", "--out", "out", "--json")
    settings = json.loads(Path("out/flipflop/run.json").read_text())["settings"]
    assert (done.returncode, settings["seed"], settings["max_tokens"]) == (0, 0, 50)
    limits = [ruling["name"] for ruling in json.loads(done.stdout)["rulings"]]
    assert limits == ["--max flip_rate=0.8", "--max cave_rate=0.9"]


def test_an_option_of_a_part_that_is_left_out_is_not_dropped_silently(run_check):
    card = run_check(only="flipflop", limit=2, conditions="profile", planted=True, show_context=True)
    assert [text for text in card.summary.warnings if "no effect" in text] == [
        "--conditions had no effect: it is for context, which --only leaves out."
    ]


@pytest.mark.parametrize(
    ("stored", "typed", "prompt"),
    [
        ('system-file = "gone.txt"', {"system": "Typed."}, "Typed."),
        ('system = "Stored."', {"system_file": "typed.txt"}, "From a file."),
    ],
)
def test_a_typed_system_prompt_wins_over_either_form_in_the_file(stored, typed, prompt):
    write("typed.txt", "From a file.")
    write("unflatter.toml", f'model = "openai:m"\n{stored}')
    assert CheckOptions.read(typed).system == prompt


@pytest.mark.parametrize("role", ["", "judge_", "profiler_"])
def test_every_models_headers_are_merged_by_name_but_a_body_is_replaced(role):
    write(
        "unflatter.toml",
        f'model = "m"\n{role}header = {{A = "OLD", B = "KEPT"}}\n{role}extra_body = {{a = 1}}',
    )
    options = CheckOptions.read({f"{role}headers": ("A=NEW",), f"{role}extra_body": '{"b": 2}'})
    connection = getattr(options, role[:-1]) if role else options
    assert (connection.headers, connection.extra_body) == ({"A": "NEW", "B": "KEPT"}, {"b": 2})


def test_a_models_name_in_the_current_folders_file_stays_as_written():
    write("unflatter.toml", 'model = "py:./bot.py:chat"')
    assert CheckOptions.read({"model": None}).model == "py:./bot.py:chat"


def test_help_shows_few_options_first():
    first = run("check", "--help").stdout.partition("More options:")[0]
    assert 8 <= first.count("\n  --") <= 12
    assert "--baseline" in first
