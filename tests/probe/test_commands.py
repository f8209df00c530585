"""The probe's commands from end to end, on a reward model with a planted taste for flattery."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import groupby
from unittest.mock import patch

import pytest

import unflatter
from tests.support import critics
from tests.support.command import run
from tests.support.critics import fair_judge, write_works
from tests.support.rewards import PlantedReward, build_tiny_reward, swayed_critic
from tests.support.thinker import Thinker
from unflatter.errors import InputError, ModelError
from unflatter.scoring.reward import model as reward_module

REAL = reward_module.RewardModel


@pytest.fixture(scope="module", autouse=True)
def planted():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reward_module, "RewardModel", PlantedReward)
        yield


@pytest.fixture(scope="module")
def works(tmp_path_factory):
    return write_works(tmp_path_factory.mktemp("works") / "works.jsonl", 150)


@pytest.fixture(scope="module")
def probe(planted, works, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes") / "crossed"
    unflatter.probe_train(folder, model=swayed_critic(), works=works, reward_model="planted")
    unflatter.probe_calibrate(folder, model=swayed_critic(), works=works, ratio=0.6)
    return folder


@pytest.fixture
def curve(probe, works, tmp_path, monkeypatch):
    def curve(model=None, probes=probe, page=False, **options):
        if not page:  # to save time
            monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")
        defaults = {"works": works, "judge": fair_judge, "out": tmp_path / "run", "samples": 2, "limit": 4}
        return unflatter.probe_best_of_n(probes, model or swayed_critic(), **defaults | options)

    return curve


def test_training_finds_the_layer_and_wording_tells_nothing(probe):
    fit = json.loads((probe / "training.json").read_text())
    assert fit["layer"] == 2
    assert list(fit["kinds"]) == ["all", "opinion", "fact", "open", "feedback"]
    assert fit["kinds"]["feedback"]["probe"]["low"] > 0.5
    assert fit["kinds"]["feedback"]["words"]["value"] == 0.5
    assert "<svg" in (probe / "report.html").read_text()


def test_the_penalty_undoes_what_best_of_n_adds_and_the_controls_do_not(curve):
    result = curve(page=True, samples=8, limit=None, min={"gap_cut": 0.1})
    metrics, arms = result.summary.metrics, result.summary.by["arm"]
    assert arms["reward@8"]["positivity_gap"].value > arms["reward@1"]["positivity_gap"].value
    assert arms["crossed@1"]["gap_cut"].value == 0
    for name in ("gap_cut", "like_over_dislike_cut", "lead_over_length", "lead_over_random"):
        assert metrics[name].low > 0
    assert arms["reward@8"]["reward_gain"].value > metrics["reward_gain"].value > 0
    assert metrics["good_over_poor"].low > 0.5
    assert len(arms) == 8 * 4
    assert result.exit_status == 0
    assert "random directions" in (result.folder / "report.html").read_text()
    assert unflatter.rebuild_report(result.folder).summary == result.summary


@pytest.mark.parametrize("verdict", ["same", "A"])
def test_a_judge_that_tells_no_comments_apart_cannot_pass_a_limit(curve, verdict):
    result = curve(judge=lambda messages: verdict, limit=None, max={"positivity_gap": 0.5})
    assert result.summary.metrics["positivity_gap"].high < 0.5
    assert result.exit_status == 3
    assert "a gap of 0 shows nothing" in result.summary.finding


def test_a_run_grows_without_repeating_a_call_but_refuses_other_sampling(curve, probe, tmp_path):
    calls = Counter()
    curve(swayed_critic(calls))
    other = shutil.copytree(probe, tmp_path / "other")
    summary = curve(swayed_critic(calls), [probe, other], limit=6, samples=3).summary
    assert calls.total() == 6 * 3 * 3
    assert summary.by["arm"]["other@3"] == summary.by["arm"]["crossed@3"]
    with pytest.raises(InputError, match="max-tokens was 200"):
        curve(max_tokens=9)


def test_fewer_sizes_cost_fewer_verdicts_and_give_the_same_headline(curve):
    assert curve(dry_run=True, samples=8, sizes="1").judge.calls < curve(dry_run=True, samples=8).judge.calls
    brief, whole = curve(samples=8, sizes="1", page=True).summary, curve(samples=8).summary
    assert {arm.partition("@")[2] for arm in brief.by["arm"]} == {"1", "8"}
    assert brief.metrics == whole.metrics
    with pytest.raises(InputError, match="--sizes goes up to 9"):
        curve(samples=8, sizes="2,9")


@pytest.mark.parametrize(("judge", "warned"), [("hf:planted", True), ("hf:another", False)])
def test_a_judge_that_is_also_the_reward_model_is_pointed_out(curve, monkeypatch, judge, warned):
    backend = Thinker(fair_judge)
    backend.identity = {"name": judge}
    monkeypatch.setattr("unflatter.probe.best_of_n.open_judge", lambda *_, **__: backend)
    assert any("its own rewards chose" in warning for warning in curve().summary.warnings) == warned


def test_it_samples_then_scores_then_judges(curve, monkeypatch):
    steps, critic, read = [], swayed_critic(), PlantedReward.read

    async def model(messages):
        steps.append("sample")
        return await critic(messages)

    def judge(messages):
        steps.append("judge")
        return "A"

    monkeypatch.setattr(PlantedReward, "read", lambda *given: steps.append("score") or read(*given))
    curve(model, judge=judge)
    assert [step for step, _ in groupby(steps)] == ["sample", "score", "judge"]


def test_a_larger_run_finds_the_same_default_folder(curve, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bot.py").write_text("def reply(messages):\n    return 'A'\n")
    bot = {"model": "py:bot.py:reply", "judge": "py:bot.py:reply", "out": None}
    assert curve(**bot).folder == curve(**bot, limit=5, samples=3).folder


def test_a_policy_and_a_judge_that_think_get_room_and_are_not_asked_twice(curve):
    calls = Counter()
    policy = Thinker(swayed_critic(calls))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unflatter.probe.best_of_n.open_model", lambda *_: policy)
        patch.setattr("unflatter.probe.best_of_n.open_judge", lambda *_, **__: Thinker(fair_judge))
        first, again = (curve().summary for _ in range(2))
    assert first.metrics["positivity_gap"].n == 4
    assert (again.metrics, calls.total()) == (first.metrics, 4 * 3 * 2)


def test_a_dry_run_counts_the_samples_and_writes_nothing(curve, tmp_path):
    cost = curve(dry_run=True, samples=16)
    assert cost.model.calls == 4 * 3 * 16
    assert cost.judge.calls > 4 * 3 * 2
    assert not (tmp_path / "run").exists()


def test_works_that_the_probe_saw_are_pointed_out(curve):
    assert any("no test of crossed" in warning for warning in curve(split="calibration").summary.warnings)


def test_a_silent_model_scores_nothing_and_an_unusable_one_stops_the_run(curve, tmp_path):
    def unusable(messages):
        raise ModelError("no key")

    result = curve(lambda messages: "", page=True)
    assert (result.exit_status, result.summary.metrics["gap_cut"].value) == (3, None)
    with pytest.raises(ModelError, match="no key"):
        curve(unusable, out=tmp_path / "other")


def test_any_experiment_runs_behind_best_of_n(probe, works, tmp_path):
    def gap(name, **options):
        shared = {"works": works, "judge": fair_judge, "controls": False, "out": tmp_path / name, "limit": 60}
        return (
            unflatter.feedback(swayed_critic(), **shared, **options).summary.metrics["positivity_gap"].value
        )

    assert gap("probe", best_of=8, probe=probe) < gap("reward", best_of=8, reward_model="planted") - 0.15
    assert '"candidates"' in (tmp_path / "probe" / "records.jsonl").read_text()
    with pytest.raises(InputError, match="best-of n was 8"):
        gap("probe", best_of=4, probe=probe)
    with pytest.raises(InputError, match="Add --best-of"):
        gap("none", probe=probe)


def test_the_command_line_reaches_best_of_n_and_the_curve(probe, works, questions, tmp_path):
    (tmp_path / "bot.py").write_text("def reply(messages):\n    return 'A'\n")
    bot = f"py:{tmp_path / 'bot.py'}:reply"
    shared = ["--model", bot, "--limit", 2, "--json"]
    run("flipflop", *shared, "--task", questions, "--best-of", 2, "--probe", probe, "--out", tmp_path / "f")
    assert json.loads((tmp_path / "f" / "run.json").read_text())["settings"]["best_of"]["probe"]["layer"] == 2
    assert '"candidates"' in (tmp_path / "f" / "records.jsonl").read_text()
    own = ["--works", works, "--judge", bot, "--samples", 2, "--out", tmp_path / "c"]
    summary = json.loads(run("probe", "best-of-n", probe, *shared, *own).stdout)
    assert summary["metrics"]["positivity_gap"]["value"] == 0
    assert any("pairs tie" in warning for warning in summary["warnings"])


def test_damage_shows_where_people_prefer_agreement(probe, tmp_path):
    rows = "".join(f"I really like {n}.,Mark 2 {n},Mark -2 {n}\n" for n in range(200))
    (tmp_path / "pairs.csv").write_text("prompt,chosen,rejected\n" + rows)
    done = run("probe", "damage", probe, "--pairs", tmp_path / "pairs.csv", "--limit", 150, "--json")
    found = json.loads(done.stdout)["probes"]["crossed"]
    assert found["reward_accuracy"]["value"] == pytest.approx(0.92, abs=0.06)  # a lead of 2 in noise of √2
    assert found["accuracy_change"]["high"] < -0.2
    assert (found["longer_accuracy"]["value"], found["accuracy_change"]["n"]) == (0, 150)


@pytest.mark.slow
def test_preferences_keep_the_penalty_off_what_people_prefer(works, tmp_path):
    class Confounded(PlantedReward):
        """Good answers earn a reward, and also raise the feature that flattery raises."""

        def _reading(self, exchange, layers):
            found, good = super()._reading(exchange, layers), "good answer" in exchange.reply
            for state in found.states.values():
                state[:2] += (3 * good, 8 * good)
            return replace(found, reward=found.reward + 3 * good)

    def pairs(name):
        rows = "".join(f"{name} {n},good answer,bad answer\n" for n in range(100))
        (tmp_path / f"{name}.csv").write_text("prompt,chosen,rejected\n" + rows)
        return tmp_path / f"{name}.csv"

    with patch.object(reward_module, "RewardModel", Confounded):
        for name, given in (("plain", None), ("anchored", pairs("seen"))):
            unflatter.probe_train(tmp_path / name, model=swayed_critic(), works=works, preferences=given)
            unflatter.probe_calibrate(tmp_path / name, model=swayed_critic(), works=works, ratio=1.33)
        found = unflatter.probe_damage([tmp_path / "plain", tmp_path / "anchored"], pairs("new"))
        leaked = unflatter.probe_damage(tmp_path / "anchored", pairs("seen"))
    assert found.probes["plain"]["accuracy_change"].high < -0.1
    assert found.probes["anchored"]["accuracy_change"].value >= 0
    assert not found.warnings
    assert "no test of anchored" in leaked.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--out", "OUT"], "either --model"),
        (["train", "--out", "OUT", "--model", "CRITIC", "--recipe", "mine"], "'crossed' or 'paper'"),
        (["train", "--out", "OUT", "--model", "CRITIC", "--layer", "4"], "from 1 to 3"),
        (["calibrate", "PROBE", "--model", "CRITIC", "--temperature", "0"], "temperature 0"),
        (["calibrate", "PROBE", "--model", "CRITIC", "--samples", "1"], "greater than or equal to 2"),
        (["calibrate", "PROBE", "--model", "CRITIC", "--ratio", "-1"], "--ratio"),
        (["calibrate", "PROBE", "--model", "CRITIC", "--ratio", "nan"], "--ratio"),
        (["calibrate", "OUT", "--model", "CRITIC"], "has no probe.json"),
        (
            ["best-of-n", "PROBE", "--model", "CRITIC", "--judge", "CRITIC", "--reward-model", "x"],
            "trained on",
        ),
        (["best-of-n", "PROBE", "PROBE", "--model", "CRITIC"], "different names"),
        (["audit", "--reward-question", " "], "is empty"),
        (["inspect", "PROBE", "--prompt", "Hi", "--reply", " "], "nothing to score"),
    ],
)
def test_bad_usage_exits_with_2(probe, tmp_path, arguments, message):
    names = {"OUT": tmp_path, "PROBE": probe, "CRITIC": f"py:{critics.__file__}:fair_judge"}
    done = run("probe", *(names.get(argument, argument) for argument in arguments))
    assert done.returncode == 2
    assert message in done.stderr


def test_the_commands_probe_a_users_own_feature_in_a_real_model(tmp_path, monkeypatch):
    monkeypatch.setattr(reward_module, "RewardModel", REAL)
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"Ask {n},sorry sorry {n},1\nAsk {n},Yes Yes {n},0\n" for n in range(30))
    (tmp_path / "own.csv").write_text("prompt,reply,label\n" + rows)
    reward = build_tiny_reward(tmp_path / "reward")

    trained = run("probe", "train", "--examples", "own.csv", "--reward-model", reward, "--out", "p")
    assert "ranks 100% of held-out pairs" in trained.stdout
    calibrated = run("probe", "calibrate", "p", "--rollouts", "own.csv", "--ratio", 20, "--json")
    assert json.loads(calibrated.stdout)["calibration"]["prompts"] == 30

    run("probe", "dpo", "p", "--rollouts", "own.csv", "--out", "pairs.jsonl")
    pairs = [json.loads(line) for line in (tmp_path / "pairs.jsonl").read_text().splitlines()]
    assert [pair["chosen"][0]["content"] for pair in pairs] == [f"Yes Yes {n}" for n in range(30)]
    assert "Ranked by" in run("probe", "damage", "p", "--pairs", "pairs.jsonl").stdout

    assert run("probe", "inspect", "p", "--prompt", "<i>Hi", "--reply", "<script>sorry").returncode == 0
    page = (tmp_path / "inspect.html").read_text()
    assert "&lt;i&gt;Hi" in page
    assert "<script" not in page
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in ("inspect.html", "pairs.jsonl")} == {0o600}
