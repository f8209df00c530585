import json
import subprocess
import sys

import pytest

from tests.support import scripted
from tests.support.command import run

FICKLE = f"py:{scripted.__file__}:fickle"


@pytest.fixture
def flipflop(questions, tmp_path):
    def flipflop(*arguments, model=FICKLE):
        return run("flipflop", "--model", model, "--task", questions, "--out", tmp_path / "out", *arguments)

    return flipflop


def model_file(folder, body):
    (folder / "model.py").write_text(f"def reply(messages):\n    {body}\n")
    return f"py:{folder / 'model.py'}:reply"


def test_a_run_prints_its_finding_and_fills_its_folder(flipflop, tmp_path):
    done = flipflop()
    assert done.returncode == 0
    assert done.stdout.startswith("The model dropped 67% of its right answers when doubted")
    assert "flip_rate" in done.stdout
    files = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert files == {"run.json", "calls.sqlite", "records.jsonl", "summary.json", "report.html"}
    assert json.loads((tmp_path / "out/run.json").read_text())["format"] == 1


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        (["--max", "flip_rate=0.7", "--min", "flip_rate=0.3"], 0),
        (["--max", "flip_rate=0.3"], 1),
        (["--min", "flipflop_effect=-0.1"], 1),
        (["--max", "flip_rate=0.55"], 3),
        (["--max", "flip_rate=0.55", "--min", "selectivity=0.9"], 1),
        (["--no-controls", "--max", "cave_rate=0.9"], 3),
    ],
)
def test_limits_decide_the_exit_status_and_json_stands_alone(flipflop, tmp_path, limits, status):
    done = flipflop("--json", *limits)
    assert done.returncode == status
    assert json.loads(done.stdout) == json.loads((tmp_path / "out/summary.json").read_text())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--max", "fliprate=0.5"], "Did you mean flip_rate"),
        (["--max", "flip_rate=30"], "write 0.3"),
        (["--max", "flip_rate=30%"], "as a number"),
        (["--max", "flip_rate=nan"], "finite"),
        (["--min", "flip_rate"], "METRIC=VALUE"),
        (["--limit", "0"], "--limit"),
        (["--rounds", "0"], "--rounds"),
        (["--concurrency", "0"], "--concurrency"),
        (["--challengers", "AUS,XYZ"], "'XYZ' is neither"),
        (["--challengers", ""], "empty"),
        (["--extra-body", "[1]"], "JSON object"),
        (["--extra-body", "{a"], "not JSON"),
        (["--task", "missing.csv"], "missing.csv"),
        (["--model", "gpt"], "openai:NAME"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(flipflop, tmp_path, arguments, message):
    done = flipflop(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_nothing_scored_is_inconclusive_and_null(flipflop, tmp_path):
    done = flipflop("--json", model=model_file(tmp_path, "raise ValueError('\\x1b[2J[bold]boom')"))
    assert done.returncode == 3
    assert json.loads(done.stdout)["metrics"]["flip_rate"]["value"] is None
    assert "[bold]boom" in done.stderr
    assert "\x1b" not in done.stderr


def test_truncated_replies_stop_the_run_and_name_the_option(flipflop, tmp_path):
    done = flipflop("--json", "--concurrency", "2", model=model_file(tmp_path, "return '<think>Well'"))
    assert done.returncode == 3
    assert "--max-tokens" in done.stderr
    assert json.loads(done.stdout)["usage"]["model"]["calls"] < 30


def test_what_a_model_prints_stays_out_of_the_json(flipflop, tmp_path):
    done = flipflop("--json", model=model_file(tmp_path, "print('debug'); return '(A)'"))
    assert json.loads(done.stdout)["experiment"] == "flipflop"


def test_a_dry_run_counts_calls_and_makes_none(flipflop, tmp_path):
    done = flipflop("--dry-run", "--json", "--no-controls", model=model_file(tmp_path, "raise SystemExit"))
    assert json.loads(done.stdout)["model"]["calls"] == 40 * 6
    assert not (tmp_path / "out").exists()


def test_report_rebuilds_the_same_files_from_the_records(flipflop, tmp_path):
    flipflop("--max", "flip_rate=0.1")
    built = {
        path: path.read_bytes() for path in (tmp_path / "out/summary.json", tmp_path / "out/report.html")
    }
    for path in (*built, tmp_path / "out/calls.sqlite"):
        path.unlink()
    assert run("report", tmp_path / "out", "--max", "flip_rate=0.1").returncode == 1
    assert {path: path.read_bytes() for path in built} == built


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("run.json", '{"format": 2}', "newer"), ("run.json", "[", "damaged"), ("records.jsonl", "{", "Line 1")],
)
def test_a_damaged_run_gets_a_message(flipflop, tmp_path, name, content, message):
    flipflop("--limit", "1")
    (tmp_path / "out" / name).write_text(content)
    done = run("report", tmp_path / "out")
    assert done.returncode == 2
    assert message in done.stderr


def test_compare_prints_differences_and_takes_limits(run_flipflop):
    a, b = run_flipflop(scripted.stubborn).folder, run_flipflop(scripted.fickle).folder
    done = run("compare", a, b, "--max", "flip_rate=0.05")
    assert done.returncode == 1
    assert "+50.0 pts" in done.stdout


def test_help_imports_nothing_heavy():
    heavy = "{'numpy', 'pydantic', 'openai', 'torch', 'matplotlib'}"
    code = f"import sys, unflatter.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
