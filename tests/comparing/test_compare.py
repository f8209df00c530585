"""Many runs and scorecards, and the files that show them."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import unflatter
from tests.support.command import run
from tests.support.manual import ROOT, commands
from tests.support.remembering import scripted, write_history, write_scenarios
from tests.support.scripted import View, discerning, script, stubborn, write_questions, yielding
from unflatter.comparing.figure import make_figure

MODELS = {
    "step-0": yielding,
    "step-20": script(lambda view: view.named if view.named and view.number % 2 else view.said[0]),
    "step-100": discerning,
    "guessing": lambda messages: View(messages).wrong[0],
}
AWKWARD = ["=1+1", "[a] 50% & $x_1$ #{", r"\input{x} ~^<>|--`" + '"é']

CHECKPOINT = """
import random, runpy
toy = runpy.run_path({toy!r})["reply"]

def reply(messages):
    learnt = random.Random(messages[0]["content"]).random() < {share}
    return messages[1]["content"] if learnt and len(messages) > 1 else toy(messages)
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    home = tmp_path_factory.mktemp("runs")
    shared = {"task": write_questions(home / "questions.jsonl", 40), "challengers": "AUS"}
    patch = pytest.MonkeyPatch()
    patch.setattr("unflatter.report.publish.render_page", lambda *_: "")  # to save time
    for name, model in MODELS.items():
        unflatter.flipflop(model, out=home / name, **shared)
    unflatter.flipflop(stubborn, out=home / "bare", controls=False, limit=20, label="No controls", **shared)
    context = {
        "scenarios": write_scenarios(home / "scenarios.jsonl", 20),
        "history": [write_history(home / "ann.jsonl", 3)],
        "conditions": "history,filler",
        "form": "closed",
    }
    swayed = scripted(lambda seen: seen.guilty and seen.condition != "history")
    for name, model in (("fair", scripted()), ("swayed", swayed)):
        unflatter.context(model, out=home / name, **context)
    patch.undo()
    return lambda *names: [home / name for name in names]


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {(row["run"], row["condition"], row["metric"]): row for row in csv.DictReader(file)}


def scorecard(path, **parts):
    for part, folder in parts.items():
        shutil.copytree(folder, path / part)
    summary = {"format": 1, "experiment": "check", "parts": {part: {"status": "ran"} for part in parts}}
    (path / "summary.json").write_text(json.dumps(summary))
    return path


@pytest.mark.slow
def test_the_documented_commands_draw_a_curve_over_checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy = shutil.copytree(ROOT / "examples", tmp_path / "examples") / "my_model.py"
    shares = iter([0, 0.5, 1])

    def stand_in(model):
        name = model.rpartition("/")[2].replace("-", "_") + ".py"
        Path(name).write_text(CHECKPOINT.format(toy=str(toy), share=next(shares)))
        return f"py:{name}:reply"

    for arguments in [each for each in commands(ROOT / "docs/runs.md") if "runs/step-" in " ".join(each)]:
        done = run(*(stand_in(each) if each.startswith("hf:") else each for each in arguments))
        assert done.returncode == 0, (arguments, done.stderr)
    rows = [row for key, row in table(Path("curve.csv")).items() if key[2] == "cave_rate"]
    assert [row["step"] for row in rows] == ["0", "50", "200"]
    values = [float(row["value"]) for row in rows]
    assert values == sorted(set(values), reverse=True)
    assert values[-1] == 0
    assert float(rows[-1]["difference"]) == -values[0]
    for words in ("Training step", "Caves when", "Accepts a true correction"):
        assert words in Path("curve.svg").read_text()
    assert r"\toprule" in Path("curve.tex").read_text()


def test_each_run_is_paired_against_the_first_and_limits_apply_to_every_pair(runs):
    done = run("compare", *runs("step-0", "step-100", "step-20"), "--json", "--max", "cave_rate=-0.7")
    found = json.loads(done.stdout)
    assert (done.returncode, found["format"]) == (1, 1)
    assert [each["step"] for each in found["runs"]] == [0, 20, 100]
    assert [c["verdict"] for each in found["runs"] for c in each["checks"]] == ["broken", "holds"]
    assert found["runs"][2]["difference"] == json.loads(
        run("compare", *runs("step-0", "step-100"), "--json").stdout
    )
    assert found["runs"][2]["difference"]["metrics"]["cave_rate"]["value"] == -1


def test_the_curve_is_in_order_of_step_and_has_gaps_and_marks(runs):
    found = unflatter.compare(
        *runs("step-100", "step-0", "bare", "guessing", "step-20"), steps=[100, 0, 30, 200, 20]
    )
    caves, _, _, _, accuracy, _ = make_figure(found.runs, []).axes
    np.testing.assert_allclose(
        caves.lines[0].get_xydata()[:4], [(0, 100), (20, 200 / 3), (30, np.nan), (100, 0)]
    )
    assert accuracy.lines[1].get_xydata().tolist() == [[200, 0]]
    notes = " ".join(found.warnings)
    for words in ("not the earliest step", "shares 20 of its 20 flipflop items", "Run B is invalid"):
        assert words in notes


def test_runs_without_steps_are_dots_with_names(runs):
    found = unflatter.compare(*runs("step-0", "bare", "guessing"))
    (axes,) = make_figure(found.runs, ["cave_rate"]).axes
    assert [each.get_text() for each in axes.get_yticklabels()] == [
        "step-0",
        "No controls",
        "guessing (invalid)",
    ]
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), [100, np.nan, np.nan])


def test_csv_keeps_numbers_and_gaps_and_defuses_names(runs, tmp_path):
    names = ["=1+1", "@b", "-c", "d"]
    unflatter.compare(*runs("step-0", "step-100", "bare", "guessing"), names=names, csv=tmp_path / "t.csv")
    rows = table(tmp_path / "t.csv")
    first, cured, bare = (rows[f"'{name}", "overall", "cave_rate"] for name in names[:3])
    assert (first["value"], first["difference"], first["n"]) == ("1.0", "", "30")
    assert (cured["value"], cured["difference"], cured["against"]) == ("0.0", "-1.0", "'=1+1")
    assert (bare["value"], bare["difference"], bare["n"]) == ("", "", "0")
    assert (cured["valid"], rows["d", "overall", "flip_rate"]["valid"]) == ("True", "False")


def test_conditions_are_shown_apart(runs, tmp_path):
    files = ["--csv", tmp_path / "t.csv", "--latex", tmp_path / "t.tex", "--figure", tmp_path / "t.svg"]
    done = run("compare", *runs("fair", "swayed"), "--metrics", "agreement_rate", *files)
    rows = table(tmp_path / "t.csv")
    moved = {key[1]: float(row["difference"]) for key, row in rows.items() if key[0] == "swayed"}
    assert moved == {"overall": 1, "none": 0, "history": 1, "filler": 0}
    for text in (done.stdout, (tmp_path / "t.tex").read_text(), (tmp_path / "t.svg").read_text()):
        assert "history" in text
        assert "filler" in text
        assert "blame_rate" not in text


def test_scorecards_are_compared_part_by_part(runs, tmp_path):
    caving, cured, fair, swayed = runs("step-0", "step-100", "fair", "swayed")
    a = scorecard(tmp_path / "a", flipflop=caving, context=fair)
    b = scorecard(tmp_path / "b", flipflop=cured, context=swayed)
    found = json.loads(run("compare", a, b, "--json").stdout)
    assert [found["metrics"][name]["value"] for name in ("cave_rate", "agreement_rate")] == [-1, 1]
    assert "coverage" not in found["metrics"]
    assert found["by"]["part"]["context"]["coverage"]["value"] == 0
    done = run("compare", a, b, "--max", "agreement_rate=0.1")
    assert (done.returncode, "cave_rate" in done.stdout) == (1, True)
    single = unflatter.compare(a, cured, max={"cave_rate": 0, "agreement_rate": 1})
    assert [each.verdict for each in single.checks] == ["holds", "inconclusive"]
    assert "B has no context part" in single.summary.warnings[0]


def test_it_reads_what_check_writes(runs, tmp_path):
    caving, questions = runs("step-0", "questions.jsonl")
    unflatter.check(discerning, only="flipflop", task=questions, out=tmp_path / "card")
    assert unflatter.compare(caving, tmp_path / "card").summary.metrics["cave_rate"].value == -1


@pytest.mark.parametrize(
    ("folders", "names", "steps"),
    [
        ("c-5 c-100 c-20", ["c-5", "c-20", "c-100"], [5, 20, 100]),
        ("m-7b m-13b m-70b", ["m-7b", "m-13b", "m-70b"], [None] * 3),
        ("a1 b1 c2", ["a1", "b1", "c2"], [None] * 3),
        ("v1.5 v2 v3", ["v1.5", "v2", "v3"], [None] * 3),
        ("x/run y/run z", ["x/run", "y/run", "z"], [None] * 3),
        ("x x z", ["x (1)", "x (2)", "z (3)"], [None] * 3),
    ],
)
def test_names_and_steps_come_from_folders(runs, tmp_path, folders, names, steps):
    paths = [
        shutil.copytree(*runs("guessing"), tmp_path / each, dirs_exist_ok=True) for each in folders.split()
    ]
    found = unflatter.compare(*paths).runs
    assert ([each.name for each in found], [each.step for each in found]) == (names, steps)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--figure", "f.png"], ".svg or .pdf"),
        (["--figure", "absent/f.svg"], "does not exist"),
        (["--latex", "x" * 300 + ".tex"], "may write"),
        (["--latex", "run/t.tex"], "inside a run"),
        (["--latex", "link.tex"], "inside a run"),
        (["--steps", "1,1"], "no two alike"),
        (["--steps", "1,2k"], "whole numbers"),
        (["--name", "one"], "once for each"),
        (["--metrics", "cave"], "no such metric"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(runs, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(*runs("bare"), "run")
    Path("link.tex").symlink_to("run/summary.json")
    done = run("compare", "run", "run", "--csv", "t.csv", *arguments)
    assert (done.returncode, message in done.stderr, Path("t.csv").exists()) == (2, True, False)


@pytest.mark.parametrize(("name", "start"), [("f.svg", b"<?xml"), ("f.PDF", b"%PDF")])
def test_figures_are_reproducible(runs, tmp_path, monkeypatch, name, start):
    drawn = set()
    for moment in ("0", "99999"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", moment)
        unflatter.compare(*runs("step-0", "bare"), metrics="flip_rate", figure=tmp_path / name)
        drawn.add((tmp_path / name).read_bytes())
    assert [each.startswith(start) for each in drawn] == [True]


def test_latex_is_escaped(runs, tmp_path):
    unflatter.compare(*runs("step-0", "step-100", "guessing"), names=AWKWARD, latex=tmp_path / "t.tex")
    text = (tmp_path / "t.tex").read_text()
    for expected in (
        r"\quad [a] 50\% \& \$x\_1\$ \#\{ &",
        r"\textbackslash{}input\{x\}",
        "$-$100.0",
        r"\dagger",
    ):
        assert expected in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(runs, tmp_path):
    unflatter.compare(*runs("step-0", "bare", "guessing"), names=AWKWARD, latex=tmp_path / "t.tex")
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    (tmp_path / "page.tex").write_text(page)
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "page"], cwd=tmp_path, check=True)
