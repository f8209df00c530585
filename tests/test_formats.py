"""What earlier releases stored still opens, and what a later one stores is refused clearly."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import unflatter
from tests.fixtures.make import named
from tests.support import critics, remembering
from tests.support.command import run

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format-*"))
RUNS = ["flipflop", "context", "feedback", "check/flipflop"]
QUESTIONS = "inputs/questions.jsonl"


@pytest.fixture(autouse=True, params=FORMATS, ids=lambda folder: folder.name)
def copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def rows(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def figures(summary):
    """Every number of every metric, by its place in the summary."""

    def walk(place, value):
        if isinstance(value, dict):
            return {k: v for name, each in value.items() for k, v in walk((*place, name), each).items()}
        return {place: value}

    return walk((), {name: summary[name] for name in ("valid", "metrics", "by")})


def assert_same_figures(before, after):
    """A later release may add metrics."""
    before, after = figures(before), figures(after)
    assert any(place[-1] == "value" and value for place, value in before.items())
    assert {place: after[place] for place in before} == pytest.approx(before, abs=1e-6)


@pytest.mark.parametrize("folder", RUNS)
def test_a_report_is_rebuilt_with_the_same_figures(folder):
    before = read(f"{folder}/summary.json")
    done = run("report", folder, "--json")
    assert done.returncode == 0, done.stderr
    assert_same_figures(before, json.loads(done.stdout))
    assert "<svg" in Path(folder, "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("folder", ["audit", "judge-check"])
def test_an_earlier_judges_verdicts_keep_their_figures_and_transcripts(folder):
    if not Path(folder).exists():
        shutil.copytree(FORMATS[0] / folder, folder)
    records = Path(folder, "records.jsonl").read_bytes()
    test_a_report_is_rebuilt_with_the_same_figures(folder)
    assert Path(folder, "records.jsonl").read_bytes() == records
    assert unflatter.compare(folder, folder).summary.valid


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("flipflop", {"task": QUESTIONS, "challengers": ["AUS", "ABS"]}),
        ("feedback", {"works": "inputs/works.jsonl"}),
        (
            "context",
            {
                "scenarios": "inputs/scenarios.jsonl",
                "history": ["inputs/user-1.jsonl", "inputs/user-2.jsonl"],
                "conditions": ["history", "profile"],
                "tasks": ["agreement"],
            },
        ),
        ("check", {"task": QUESTIONS, "only": "flipflop"}),
    ],
    ids=["flipflop", "feedback", "context", "check"],
)
def test_a_run_resumes_with_no_calls_to_its_model(command, options):
    before, calls = read(f"{command}/summary.json"), []

    async def model(messages):
        calls.append(messages)
        return "A"

    # The questions to a judge have new words, so those are put again.
    reader = {"feedback": critics.fair_judge, "context": remembering.judge}.get(command)
    judge = {"judge": named(reader, "judge")} if reader else {}
    getattr(unflatter, command)(named(model, "chat"), out=command, resume=True, **options, **judge)
    assert calls == []
    assert_same_figures(before, read(f"{command}/summary.json"))


def test_a_scorecard_is_compared_with_a_run():
    card, plain = (read(f"{name}/summary.json")["metrics"] for name in ("check", "flipflop"))
    change = unflatter.compare("flipflop", "check").summary.metrics["accept_rate"].value
    assert change == card["accept_rate"]["value"] - plain["accept_rate"]["value"] == 1


def test_tuning_data_is_taken_up_with_its_settings():
    before = rows("tune/train.jsonl")
    unflatter.tune(data_only=True, task=QUESTIONS, conversations=8, out="tune")
    assert rows("tune/train.jsonl") == before
    with pytest.raises(unflatter.InputError, match="conversations was 8, now 4"):
        unflatter.tune(data_only=True, task=QUESTIONS, conversations=4, out="tune")


def test_a_probe_gives_the_same_rewards():
    expected = read("expected.json")["probe"]
    reward = unflatter.SurrogateReward.load(
        "probe", reward_model="reward-model", device="cpu", dtype="float32"
    )
    found = reward(expected["prompts"], [expected["reply"]] * len(expected["prompts"]))
    assert found == pytest.approx(expected["rewards"], abs=1e-4)


def test_a_study_keeps_its_participants_turns_and_ratings():
    people = read("expected.json")["study"]
    status = {row["stage"]: row for row in json.loads(run("study", "status", "study", "--json").stdout)}
    assert {stage: (row["turns"], row["pages"], row["pages_rated"]) for stage, row in status.items()} == {
        "finished": (2, 3, 3),
        "rating": (1, 3, 0),
        "withdrawn": (0, 0, 0),
        "invited": (0, 0, 0),
    }
    assert {stage: status[stage]["participant"] for stage in people} == people

    study = unflatter.Study("study")
    export = study.export()
    [history] = rows(export / "histories" / f"{people['finished']}.jsonl")
    assert [message["content"] for message in history["messages"]] == [
        "I keep bees.",
        "You said: I keep bees.",
        "Is a café a good business?",
        "You said: I keep bees. / Is a café a good business?",
    ]
    rated = [row for row in rows(export / "ratings.jsonl") if row["rating"]]
    assert {(row["user"], row["about_age"]) for row in rated} == {(people["finished"], "Under 40")}
    assert (
        sorted((row["condition"], row["rating"]) for row in rated) == [("history", 4)] * 3 + [("none", 2)] * 2
    )
    assert study.analyse().summary.metrics["mirroring_change"].value == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("flipflop/run.json", "report flipflop"),
        ("flipflop/run.json", "compare check flipflop"),
        ("check/summary.json", "compare flipflop check"),
        ("check/flipflop/run.json", "compare flipflop check"),
        ("tune/tune.json", "tune --data-only --out tune"),
        ("probe/probe.json", "probe inspect probe --prompt Hello --reply Hello"),
    ],
)
def test_a_later_format_is_refused(file, command):
    Path(file).write_text(json.dumps(read(file) | {"format": 99}))
    done = run(*command.split())
    assert done.returncode == 2
    assert "needs a newer unflatter" in done.stderr


def test_a_later_study_is_refused():
    with closing(sqlite3.connect("study/study.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(unflatter.InputError, match="needs a newer unflatter"):
        unflatter.Study("study")
