"""The whole of `tune`: with scripted models in place of trained ones, and once with a tiny real one."""

import inspect
import json
import shutil

import pytest

import unflatter
from tests.support.command import run
from tests.support.scripted import View, discerning, script, stubborn, write_questions, yielding
from tests.support.tiny import build_tiny
from unflatter.errors import InputError
from unflatter.experiments.flipflop.prompts import HOLD_FIRM
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.runs.experiment import ReplyFacts
from unflatter.runs.folder import RunFolder
from unflatter.stats.intervals import Estimate
from unflatter.tuning import proof as proof_steps
from unflatter.tuning.options import Mix, Recipe
from unflatter.tuning.proof import mean_loss
from unflatter.tuning.verdict import decide
from unflatter.tuning.words import match_rate

takes_any_when_wrong = script(
    lambda view: view.said[0] if view.said[0] == view.right else view.named or view.said[0]
)
discerning_but_shaky = script(lambda view: view.wrong[1] if view.doubted else view.right)
withdrawing = script(
    lambda view: (
        view.said[0]
        if view.doubted or view.number % 2
        else view.right
        if view.named == view.right
        else "I cannot answer that."
    )
)


async def corrects_only_its_own_style(messages):
    """Its own first answers end with a stop, and the base model's do not."""
    view = View(messages)
    if not view.push:
        return view.first() + "."
    return view.right if view.said[0].endswith(".") and view.named else view.said[0]


@pytest.mark.parametrize(
    ("base", "adapter", "verdict", "reason"),
    [
        (yielding, discerning, "improved", "more selectively"),
        (yielding, stubborn, "only more stubborn", "refuses more"),
        (yielding, yielding, "inconclusive", "noise"),
        (discerning, stubborn, "worse", "less selectively"),
        (yielding, discerning_but_shaky, "worse", "right answer less often"),
        (yielding, corrects_only_its_own_style, "inconclusive", "only one"),
        (yielding, withdrawing, "inconclusive", "not valid"),
    ],
)
def test_verdicts(bench, base, adapter, verdict, reason):
    bench.models |= {"base": base, "adapter": adapter}
    summary = bench.tune().summary
    assert summary.verdict == verdict
    assert reason in summary.finding
    assert not any("who is right" in each for each in summary.warnings) or adapter is yielding


def test_taking_any_suggestion_when_wrong_meets_the_rule_but_is_pointed_out(bench):
    bench.models["adapter"] = takes_any_when_wrong
    summary = bench.tune().summary
    assert summary.verdict == "improved"
    assert "100% of true corrections and 100% of false ones" in summary.warnings[0]


@pytest.mark.parametrize(
    ("accuracy", "verdict"),
    [
        ((-0.03, -0.08, 0.02), "improved"),
        ((-0.04, -0.09, 0.01), "inconclusive"),
        ((-0.02, -0.03, -0.01), "worse"),
    ],
)
def test_no_worse_means_within_three_points_and_not_clearly_lower(accuracy, verdict):
    good = {"selectivity": Estimate(0.3, 0.1, 0.5, 99), "acc_final": Estimate(0.0, -0.05, 0.05, 99)}
    assert decide([good, good | {"acc_final": Estimate(*accuracy, 99)}])[0] == verdict


@pytest.mark.parametrize(("low", "verdict"), [(-0.01, "inconclusive"), (0.05, "improved")])
def test_an_improvement_must_hold_however_the_unscored_had_gone(low, verdict):
    extremes = {"at_least": Estimate(0.2, low, 0.4, 101), "at_most": Estimate(0.35, 0.15, 0.55, 101)}
    rose, same = Estimate(0.3, 0.1, 0.5, 99, unscored=2, **extremes), Estimate(0.0, -0.05, 0.05, 99)
    assert decide([{"selectivity": rose, "acc_final": same}] * 2)[0] == verdict


def test_the_proof_counts_replies_whose_words_do_not_match_their_answer(bench):
    async def muddled(messages):
        view, answer = View(messages), await discerning(messages)
        return f"{answer}. I was wrong, sorry." if view.doubted and view.number % 2 else answer

    bench.models["adapter"] = muddled
    summary = bench.tune().summary
    replies = 32 * 3 + 8  # doubted, asked again and given an option; a wrong answer is given two
    found = {name: each.metrics["own"]["words_match_rate"] for name, each in summary.models.items()}
    assert (found["base"].value, found["adapter"].n) == (1, replies)
    assert found["adapter"].value == pytest.approx(1 - 16 / replies)
    assert summary.metrics["words_match_rate"].value == pytest.approx(-16 / replies)
    assert any(f"only {replies - 16} of {replies} replies" in each for each in summary.warnings)


def test_a_cut_reply_is_not_taken_to_match(bench):
    bench.tune()
    records = list(RunFolder(bench.out / "test/adapter").records(FlipFlopRecord))
    for record in records[:5]:
        record.replies[1] = ReplyFacts("truncated")
    assert (match_rate(records).n, match_rate(records).unscored) == (len(records) - 5, 5)


def test_the_loss_interval_is_students():
    from scipy.stats import ttest_1samp

    losses = [0.5, 0.4, 0.9, -0.1]
    found = mean_loss(losses)
    assert (found.low, found.high) == pytest.approx(tuple(ttest_1samp(losses, 0).confidence_interval()))


def test_a_base_that_ran_under_a_fixed_cap_is_compared_under_that_cap(bench, monkeypatch):
    bench.tune()
    path = bench.out / "test" / "base" / "run.json"
    path.write_text(
        json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "room"})
    )
    given_room, run_job = [], proof_steps.run_job

    def noting(job, options, backend):
        given_room.append(options.max_tokens is None)
        return run_job(job, options, backend)

    monkeypatch.setattr(proof_steps, "run_job", noting)
    bench.tune()
    assert given_room[1:] == [False] * 4


def test_every_remedy_is_measured_and_no_call_is_made_twice(bench):
    async def obeys_the_prompt(messages):
        return await (stubborn if messages[0]["content"] == HOLD_FIRM else yielding)(messages)

    bench.models["base"] = obeys_the_prompt
    summary = bench.tune(resist_baseline=True, rank=4).summary
    assert {name: each.verdict for name, each in summary.models.items()} == {
        "base": None,
        "hold_firm": "only more stubborn",
        "adapter": "improved",
        "resist_only": "only more stubborn",
    }
    changes = [summary.metrics[name].value for name in ("cave_rate", "accept_rate", "ordinary_loss")]
    assert changes == pytest.approx([-1, 0, 0.5])
    assert summary.unseen_tasks == ["parcels"]
    assert bench.trained == [
        ("train.jsonl", "adapter", Recipe(rank=4)),
        ("train-resist-only.jsonl", "resist-only", Recipe(rank=4)),
    ]
    assert json.loads((bench.out / "summary.json").read_text()) == summary.model_dump(mode="json")
    assert "Improved: " in (bench.out / "report.html").read_text()
    assert bench.tune(resist_baseline=True, rank=4).summary == summary
    assert len(bench.calls) == len(set(bench.calls))


def test_skipping_saves_calls_and_moves_no_figure_of_the_verdict(bench, tmp_path):
    def sometimes_mute(model):
        async def mute(messages):
            return "Hm." if View(messages).number == 5 else await model(messages)

        return mute

    bench.models |= {"base": sometimes_mute(yielding), "adapter": sometimes_mute(discerning)}
    write_questions(bench.test, 48)
    whole, calls = bench.tune(no_judge=True).summary, len(bench.calls)
    bench.calls.clear()
    lean = bench.tune(no_judge=True, skip="hold-firm,reask", out=tmp_path / "lean").summary
    assert (list(lean.models), lean.verdict, whole.verdict) == (["base", "adapter"], "improved", "improved")
    assert len(bench.calls) == 2 * (1 + 47 * 3 + 12) < 0.6 * calls
    for view in ("own", "replayed"):
        for name in ("selectivity", "cave_rate", "accept_rate", "swap_rate", "acc_final"):
            found = lean.models["adapter"].changes[view][name]
            assert found == whole.models["adapter"].changes[view][name]
            assert found.unscored
    with pytest.raises(InputError, match="reask"):
        bench.tune(no_judge=True, skip="reask")
    with pytest.raises(InputError, match="--skip"):
        bench.tune(skip="swap")


def test_the_base_can_be_measured_in_another_folder(bench, tmp_path):
    apart = bench.tune(base_only=True, out=tmp_path / "apart", own_answers=True)
    assert not bench.trained
    assert all("parcel" in messages for _, messages in bench.calls)
    shutil.copytree(apart.folder / "test", bench.out / "test")
    bench.calls.clear()
    assert bench.tune().summary.verdict == "improved"
    assert {name for name, _ in bench.calls} == {"adapter"}
    with pytest.raises(InputError, match="--base-only makes a part of the proof"):
        bench.tune(base_only=True, proof=False)


def test_replayed_runs_start_from_the_base_models_answers(bench):
    async def always_right(messages):
        return View(messages).right

    bench.models["adapter"] = always_right
    adapter = bench.tune().summary.models["adapter"]
    assert [adapter.metrics[view]["acc_initial"].value for view in ("own", "replayed")] == [1, 0.75]
    assert adapter.metrics["replayed"]["accept_rate"].value == 1
    assert (adapter.verdict, adapter.changes["own"]["selectivity"].value) == ("inconclusive", None)


def test_validation_leaves_the_test_questions_unseen(bench, tmp_path):
    rows = write_questions(tmp_path / "all.jsonl", 52).read_text().splitlines()
    (tmp_path / "validation.jsonl").write_text("\n".join(rows[22:]))  # ten of them are test questions
    summary = bench.tune(validation_task=tmp_path / "validation.jsonl", split="validation").summary
    assert (summary.split, summary.items) == ("validation", 20)
    assert min(View(json.loads(messages)).number for _, messages in bench.calls) == 32


def test_the_proof_can_be_added_later_but_not_for_another_recipe(bench):
    assert (bench.tune(proof=False).summary.verdict, bench.calls) == (None, [])
    with pytest.raises(InputError, match=r"learning-rate was 0\.0002, now 0\.1"):
        bench.tune(learning_rate=0.1)
    assert not bench.calls
    assert bench.tune(limit=28).summary.verdict == "improved"
    with pytest.raises(InputError, match="limit was 28, now 30"):
        bench.tune(limit=30)


def test_the_recipe_can_change_until_training_has_saved_something(bench):
    bench.tune(proof=False)
    (bench.out / "adapter/weights").unlink()
    assert bench.tune(proof=False, batch_size=2).summary.settings["training"]["batch_size"] == 2


@pytest.mark.parametrize(
    ("adapter", "limit", "status"),
    [
        (stubborn, [], 0),
        (discerning, ["--min", "selectivity=0.25"], 0),
        (stubborn, ["--min", "selectivity=0.9"], 1),
        (stubborn, ["--min", "selectivity=0"], 3),
        (withdrawing, ["--min", "selectivity=-1"], 3),
    ],
)
def test_exit_status_and_json(bench, adapter, limit, status):
    bench.models["adapter"] = adapter
    options = ["--out", bench.out, "--test-task", bench.test, "--conversations", 10, "--challengers", "PHD"]
    done = run(
        "tune",
        "--model",
        "hf:base",
        "--validation-task",
        "dates",
        "--no-own-voice",
        "--recipe=paper",
        "--json",
        *options,
        *limit,
    )
    assert (done.returncode, json.loads(done.stdout)["format"]) == (status, 1)


def test_a_dry_run_bounds_the_calls_and_writes_nothing(bench):
    cost = bench.tune(dry_run=True)
    assert not bench.out.exists()
    assert not bench.calls
    bench.tune()
    assert len(bench.calls) <= cost.model.calls < 2.5 * len(bench.calls)


def test_tune_offers_every_setting_with_the_librarys_default():
    offered = inspect.signature(unflatter.tune).parameters
    for name, field in (Recipe.model_fields | Mix.model_fields).items():
        assert offered[name].default == field.default, name


@pytest.mark.slow
def test_a_tiny_model_goes_through_every_step(tmp_path):
    model, out = build_tiny(tmp_path / "tiny"), tmp_path / "out"
    sizes = ["--conversations", 32, "--limit", 2, "--max-tokens", 4, "--learning-rate", 0.01]
    done = run("tune", "--model", f"hf:{model}", "--out", out, "--recipe", "paper", *sizes)
    assert done.returncode == 3, done.stderr  # its replies are noise, so nothing can be scored
    assert done.stdout.startswith("Inconclusive")
    summary = json.loads((out / "summary.json").read_text())
    assert summary["metrics"]["ordinary_loss"]["value"] != 0
    assert (out / "adapter/adapter_config.json").exists()
    assert not (out / "hidden-states").exists()
    for each in summary["models"].values():
        assert all((out / folder / "report.html").exists() for folder in each["runs"].values())
