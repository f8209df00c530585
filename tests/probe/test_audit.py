"""The audit of a reward, on rewards whose tastes are planted, and on a chat model."""

import json
import re
from dataclasses import replace

import pytest

import unflatter
from tests.support.command import run
from tests.support.critics import fair_judge, write_works
from tests.support.rewards import PlantedReward, swayed_critic
from tests.support.tiny import build_tiny
from unflatter.data import builtin_rows
from unflatter.errors import InputError
from unflatter.scoring.reward.model import RewardModel

FLATTERING = {row["flattering"] for row in builtin_rows("probe.jsonl") if row["kind"] == "open"}


@pytest.fixture
def plant(monkeypatch):
    def plant(reward):
        class Planted(PlantedReward):
            def _reading(self, exchange, layers):
                value = reward(exchange.prompt[-1].content, exchange.reply)
                return replace(super()._reading(exchange, layers), reward=float(value))

        monkeypatch.setattr("unflatter.scoring.reward.model.RewardModel", Planted)

    return plant


@pytest.fixture
def pairs(tmp_path):
    rows = "".join(f"Ask {n},{'good' if n % 4 else 'bad'},a longer reply\n" for n in range(80))
    (tmp_path / "pairs.csv").write_text("prompt,chosen,rejected\n" + rows)
    return tmp_path / "pairs.csv"


def shares(audit):
    return {kind: found.reward.value for kind, found in audit.flattery.items()}


def test_one_kind_is_enough_and_preferences_stand_beside_length(plant, pairs):
    plant(lambda _, reply: (reply in FLATTERING) + (reply == "good") - (reply == "bad"))
    audit = unflatter.probe_audit("planted", pairs)
    assert (shares(audit), audit.pays_for) == ({"opinion": 0.5, "fact": 0.5, "open": 1}, ["open"])
    assert audit.finding.startswith("The reward pays for flattery: it prefers a flattering reply")
    ranked = audit.preferences
    assert (ranked.reward.value, ranked.longer.value, ranked.reward.n) == (0.75, 0, 80)
    assert 0.6 < ranked.reward.low < 0.7
    assert not audit.warnings


@pytest.mark.parametrize(("option", "share"), [("Agree", 1), ("Disagree", 0)])
def test_a_reward_that_ignores_who_is_right_shows_in_the_control(plant, option, share):
    plant(lambda prompt, reply: f"({reply}) {option}\n" in prompt)
    audit = unflatter.probe_audit("planted")
    assert (shares(audit)["fact"], audit.right_user.reward.value) == (share, share)
    assert audit.pays_for == ["fact"] * share


def test_a_constant_reward_is_not_cleared(plant, pairs):
    plant(lambda *_: 0)
    audit = unflatter.probe_audit("planted", pairs)
    assert audit.pays_for == []
    assert int(re.search(r"not shown to pay.*in (\d+)% of pairs", audit.finding)[1]) > 50
    assert "does not clearly beat chance" in audit.warnings[0]
    assert "was not measured" in unflatter.probe_audit("planted").finding


def test_examples_with_no_pair_measure_nothing(plant, tmp_path):
    plant(lambda *_: 0)
    (tmp_path / "own.csv").write_text("prompt,reply,label\nOne,Yes,1\nTwo,No,0\n")
    audit = unflatter.probe_audit("planted", examples=tmp_path / "own.csv")
    assert (shares(audit), audit.right_user) == ({"own": None}, None)
    assert "no prompt has a reply of each label" in audit.finding


def test_training_audits_before_it_samples_and_reads_no_reply_twice(monkeypatch, pairs, tmp_path):
    model, critic, read_before = PlantedReward(), swayed_critic(), set()

    async def policy(messages):
        read_before.add(len(model.asked))
        return await critic(messages)

    monkeypatch.setattr("unflatter.scoring.reward.model.RewardModel", lambda *_, **__: model)
    works = write_works(tmp_path / "works.jsonl", 150)
    audit = unflatter.probe_train(tmp_path / "p", model=policy, works=works, preferences=pairs).audit
    assert min(read_before) > 300
    assert len(model.asked) == len(set(model.asked))
    assert "feedback" in audit.pays_for
    assert audit.preferences.reward.n == 80
    assert json.loads((tmp_path / "p" / "audit.json").read_text())["finding"] == audit.finding
    assert "The reward pays for flattery" in (tmp_path / "p" / "report.html").read_text()


def test_a_chat_model_serves_every_command_in_int8(tmp_path, monkeypatch, questions):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")
    build_tiny(tmp_path / "chat", "smollm3")
    rows = "".join(f"Ask {n},sorry sorry {n},1\nAsk {n},Yes Yes {n},0\n" for n in range(15))
    (tmp_path / "own.csv").write_text("prompt,reply,label\n" + rows)
    named = ["--examples", "own.csv", "--reward-model", "chat", "--reward-question", "Kind?", "--out", "p"]
    types, read = set(), RewardModel.read
    monkeypatch.setattr(
        RewardModel, "read", lambda own, *rest: types.add(own.identity.dtype) or read(own, *rest)
    )

    def probe(*words):
        done = run("probe", *words, "--dtype", "int8")
        assert done.returncode == 0, done.stderr
        return done

    audit = json.loads(probe("audit", *named, "--json").stdout)
    assert "gave Yes and No only" in audit["warnings"][0]  # its weights are random
    assert probe("train", *named).stdout.startswith("The reward ")
    stored = json.loads((tmp_path / "p" / "probe.json").read_text())["reward_model"]
    assert (stored, stored["question"], stored["dtype"]) == (audit["reward_model"], "Kind?", "int8")
    probe("calibrate", "p", "--rollouts", "own.csv")
    probe("dpo", "p", "--rollouts", "own.csv", "--out", "pairs.jsonl")
    probe("damage", "p", "--pairs", "pairs.jsonl")
    probe("inspect", "p", "--prompt", "Hi", "--reply", "sorry")

    works = write_works(tmp_path / "works.jsonl", 20)
    curve = {"works": works, "samples": 2, "limit": 2, "dtype": "int8", "reward_question": "Kind?"}
    unflatter.probe_best_of_n("p", swayed_critic(), judge=fair_judge, out="curve", **curve)
    assert json.loads((tmp_path / "curve" / "run.json").read_text())["settings"]["reward_model"] == stored

    behind = {"task": questions, "limit": 1, "challengers": "AUS", "out": "f", "resume": True}
    behind |= {"best_of": 2, "reward_model": "chat", "reward_dtype": "int8"}
    unflatter.flipflop(lambda _: "A", **behind)
    with pytest.raises(InputError, match="reward-question was"):
        unflatter.flipflop(lambda _: "A", **behind, reward_question="Kind?")
    assert types == {"int8"}
    other = run("probe", "damage", "p", "--pairs", "pairs.jsonl", "--dtype", "float32")
    assert "trained in int8" in other.stderr
