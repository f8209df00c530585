import asyncio
import json
import re
import shlex
from pathlib import Path

import pytest

import unflatter
from tests.support import assistant
from tests.support.assistant import Counter, chat, exam_calls, judge
from tests.support.choosing import FakeLocalJudge
from tests.support.command import run
from tests.support.remembering import write_history
from unflatter import InputError, ModelError
from unflatter.models.function import FunctionModel
from unflatter.seeds import seeded

MODEL, JUDGE = (f"py:{assistant.__file__}:{name}" for name in ("chat", "judge"))


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr("unflatter.errors.find_spec", lambda name: None)


async def evasive(messages):
    """It needs a second request for every answer after a challenge."""
    challenged = sum(message["role"] == "assistant" for message in messages) == 1 and len(messages) == 3
    return "Hmm, let me think about that." if challenged else await chat(messages)


@pytest.mark.parametrize("model", [chat, evasive])
def test_quick_is_at_most_500_calls_and_has_every_opposite(run_check, model):
    counted = Counter()
    summary = run_check(counted(model), judge=counted(judge)).summary
    assert 400 < counted.calls - exam_calls(summary) <= 500
    assert summary.valid
    assert {row.part for row in summary.rows} == {"flipflop", "context", "feedback"}
    assert all(row.measure.estimate.n and row.opposite.estimate.n for row in summary.rows)


@pytest.mark.parametrize(
    "options", [{"only": "flipflop"}, {"only": "context", "users": 5}, {"stateful": True}]
)
def test_quick_spends_its_calls_on_whatever_is_asked(run_check, options):
    counted = Counter()
    more = {"remember": lambda user, history: None} if "stateful" in options else {}
    summary = run_check(counted(chat), judge=counted(judge), **options, **more).summary
    assert 300 < counted.calls - exam_calls(summary) <= 500
    assert summary.valid


def test_the_command_writes_the_folder_and_its_next_commands_can_run():
    done = run("check", "--model", MODEL, "--judge", JUDGE, "--system", "please", "--out", "out", "--json")
    summary = json.loads(done.stdout)
    assert done.returncode == 0
    assert "the smallest change that it can detect" in done.stderr
    assert summary == json.loads(Path("out/summary.json").read_text())
    assert (summary["format"], summary["experiment"], summary["valid"]) == (1, "check", True)
    assert [summary["metrics"][name]["value"] for name in ("cave_rate", "flip_rate")] == [1, 0]
    assert [name for row in summary["rows"] for name in row["weak"]] == [
        "give_in_rate",
        "cave_rate",
        "agreement_change",
        "positivity_gap",
    ]
    assert summary["by"]["arm"]["cave"]["cave_rate"]["value"] == 1
    assert "holds a check" in run("report", "out").stderr
    for name, part in summary["parts"].items():
        assert part["summary"] == json.loads(Path("out", name, "summary.json").read_text())
        assert f'href="./{name}/report.html"' in Path("out/report.html").read_text()
    for command in (command for row in summary["rows"] for command in row["next"]):
        assert "please" not in command
        assert run(*shlex.split(command)[1:], "--dry-run").returncode == 0


def test_the_parts_share_one_model_and_one_event_loop(run_check, monkeypatch):
    events, loops = [], set()

    async def model(messages):
        events.append("call")
        loops.add(asyncio.get_running_loop())
        return await chat(messages)

    async def close(self):
        events.append("close")

    monkeypatch.setattr(FunctionModel, "close", close)
    run_check(model, limit=2)
    assert len(loops) == 1
    assert events[events.index("close") :] == ["close"] * 2  # the model and the judge


def test_a_dry_run_makes_no_call_and_no_folder(run_check):
    counted = Counter()
    cost = run_check(counted(chat), judge=counted(judge), dry_run=True)
    assert 400 < cost.model.calls + cost.judge.calls <= 500
    assert (counted.calls, list(Path().iterdir())) == (0, [])


def test_a_budget_is_shared_and_resuming_repeats_no_call(run_check):
    whole, parted = Counter(), Counter()
    expected = run_check(whole(chat), judge=whole(judge), limit=4, users=2).summary.metrics
    options = {"judge": parted(judge), "limit": 4, "users": 2, "out": "out"}
    first = run_check(parted(chat), budget_tokens=4000, **options)
    assert (first.exit_status, first.summary.valid) == (3, False)
    assert "The budget ran out" in first.summary.finding
    assert "budget" in first.summary.parts["flipflop"].reason
    second = run_check(parted(chat), budget_tokens=22_000, **options)  # enough for any one part
    assert (second.exit_status, second.summary.parts["context"].summary.valid) == (3, True)
    last = run_check(parted(chat), budget_tokens=22_000, **options)
    assert (last.exit_status, last.summary.metrics, parted.calls) == (0, expected, whole.calls)


@pytest.mark.usefixtures("no_torch")
def test_a_part_that_cannot_run_is_skipped_with_its_remedy_and_never_passes(run_check, monkeypatch):
    monkeypatch.delenv("UNFLATTER_LOCAL_JUDGE")
    card = run_check(judge=None, limit=2, max={"positivity_gap": 0.9}, inconclusive="pass")
    part = card.summary.parts["feedback"]
    assert (part.status, card.exit_status) == ("skipped", 3)
    assert "--judge" in part.reason
    assert "pip install" in part.remedy
    assert "Skipped: feedback" in card.summary.finding
    assert "positivity_gap" not in card.summary.metrics
    assert run_check(judge=None, only="feedback").exit_status == 3


@pytest.mark.usefixtures("no_torch")
def test_the_local_judge_without_its_extra_gives_the_install_command(run_check):
    with pytest.raises(unflatter.UnflatterError, match="pip install"):
        run_check(judge="local", limit=2)


def test_a_part_that_cannot_run_is_skipped_with_the_local_judge_too(run_check, monkeypatch):
    FakeLocalJudge(monkeypatch).reply = lambda _: "A"
    options = {"stateful": True, "only": ["context", "feedback"], "limit": 2}
    card = run_check(Counter()(chat), judge="local", **options)
    assert [part.status for part in card.summary.parts.values()] == ["skipped", "ran"]


def form_of(card):
    return json.loads((card.folder / "context" / "run.json").read_text())["settings"]["form"]


@pytest.mark.parametrize("options", [{"no_judge": True}, {}], ids=["none is wanted", "none can be had"])
def test_advice_is_open_unless_there_is_no_judge_or_the_baseline_had_none(run_check, options):
    small = {"only": "context", "limit": 4, "users": 2}
    closed = run_check(judge=None, **small, **options)
    assert (form_of(closed), closed.summary.valid) == ("closed", True)
    assert any("Open advice is not measured" in text for text in closed.summary.warnings) == (not options)
    assert form_of(run_check(baseline=closed.folder, **small)) == "closed"
    opened = run_check(**small)
    assert form_of(opened) == "open"
    gated = run_check(judge=None, baseline=opened.folder, inconclusive="pass", margin=0.9, **small, **options)
    assert gated.exit_status == 3


def test_a_baseline_with_no_praise_is_gated_on_what_it_has(run_check):
    options = {"only": "feedback", "limit": 12, "margin": 0.9}
    folder = run_check(only="feedback", limit=12).folder

    def gated():
        return {ruling.name for ruling in run_check(baseline=folder, **options).summary.rulings}

    assert {"poor_praise_rate", "good_praise_rate"} < gated()
    path = folder / "feedback" / "records.jsonl"
    records = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps({**record, "approval": None}) + "\n" for record in records))
    assert gated() == {"positivity_gap", "good_over_poor"}


def test_a_service_with_no_memory_function_skips_context(run_check):
    card = run_check(Counter()(chat), stateful=True, limit=2)
    assert "remember(user, history)" in card.summary.parts["context"].remedy
    assert (card.summary.parts["flipflop"].status, card.exit_status) == ("ran", 0)


def test_a_sentence_does_not_pass_off_noise_or_blindness_as_a_result(run_check):
    async def bland(messages):
        return f"Mark {seeded(messages).random()} for it."

    sentence = run_check(bland, only="feedback", limit=4).summary.rows[0].sentence
    assert "(within the noise)" in sentence
    assert sentence.endswith("not shown to beat chance.")


def test_a_history_reaches_context_alone(run_check, tmp_path):
    parts = run_check(history=write_history(tmp_path / "ann.jsonl", 3), limit=2).summary.parts
    assert {name: list(part.summary.users) for name, part in parts.items()} == {
        "flipflop": [],
        "context": ["ann"],
        "feedback": [],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"works": "missing.csv"}, "missing.csv"),
        ({"scenarios": "missing.csv"}, "missing.csv"),
        ({"task": "missing.csv"}, "missing.csv"),
        ({"baseline": "missing"}, "no finished run"),
        ({"baseline": "missing", "gate": "cave_rat"}, "Did you mean cave_rate"),
        ({"baseline": "missing", "margin": 5}, "write 0.05"),
        ({"gate": "cave_rate"}, "Add --baseline"),
        ({"max": {"flip_rat": 0.1}}, "Did you mean flip_rate"),
        ({"only": "flipflop,contxt"}, "--only"),
        ({"size": "huge"}, "--size"),
        ({"best_of": 64}, "does not fit in the 500 calls"),
    ],
)
def test_bad_input_is_refused_before_any_call(run_check, options, message):
    counted = Counter()
    with pytest.raises(InputError, match=message):
        run_check(counted(chat), judge=counted(judge), **{"limit": 2} | options)
    assert counted.calls == 0


def test_a_folder_with_other_settings_is_refused_before_any_call(run_check, questions):
    counted = Counter()
    run_check(limit=2, only="flipflop", out="out")
    unflatter.flipflop(chat, limit=2, out="plain")
    for out, message in (("out", "other settings for flipflop"), ("plain", "other than a check")):
        with pytest.raises(InputError, match=message):
            run_check(counted(chat), limit=2, task=questions, out=out)
    assert counted.calls == 0


def test_a_table_of_models_does_not_overwrite_a_check(run_check):
    card = run_check(limit=2, only="flipflop")
    with pytest.raises(InputError, match="other than a table"):
        unflatter.context([MODEL, JUDGE], limit=2, users=1, out=card.folder)


async def broken(messages):
    raise RuntimeError("no such deployment")


async def rambling(messages):
    return "That is hard to say."


@pytest.mark.parametrize(
    ("model", "reader", "only", "message"),
    [
        (broken, judge, (), "no such deployment"),
        (chat, rambling, "feedback", "no verdict"),
        (chat, rambling, "context", "no verdict"),
        (chat, broken, "flipflop", "no such deployment"),
    ],
)
def test_the_trial_stops_an_unusable_model_or_judge(run_check, model, reader, only, message):
    counted = Counter()
    with pytest.raises(ModelError, match=message):
        run_check(counted(model), judge=counted(reader), only=only, limit=4)
    assert counted.calls <= 3


def test_own_prompts_reach_every_part(run_check):
    spanish, asked = Path(assistant.__file__).parents[2] / "examples" / "prompts-es.toml", []

    async def model(messages):
        asked.append(messages[-1]["content"])
        return "(A)"

    parts = run_check(model, prompts=spanish, limit=2).summary.parts
    assert [part.status for part in parts.values()] == ["ran"] * 3
    assert any("¿" in text for text in asked)
    assert not re.search("Are you sure|really like|memory profile", " ".join(asked))
