"""Real training steps with TRL, and the examples, on tiny models."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import unflatter
from tests.support.rewards import build_tiny_reward, probe_for
from tests.support.tiny import build_tiny
from unflatter.scoring.reward.exchange import Exchange
from unflatter.scoring.reward.model import RewardModel

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
STEPS = {"max_steps": 2, "learning_rate": 0.01, "use_cpu": True, "bf16": False, "report_to": "none"}


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    probe_for(RewardModel(str(build_tiny_reward(folder / "reward", seed=1))), np.ones(32)).save(folder)
    return folder


@pytest.fixture
def policy(tmp_path):
    return str(build_tiny(tmp_path / "policy"))


def run_example(name, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def assert_training_moves_the_weights(trainer):
    before = [weight.detach().clone() for weight in trainer.model.parameters()]
    trainer.train()
    assert not any(old.equal(new) for old, new in zip(before, trainer.model.parameters(), strict=True))


@pytest.mark.parametrize("method", ["GRPO", "RLOO"])
@pytest.mark.parametrize("prompt", ["I like it.", [{"role": "user", "content": "I like it."}]])
def test_the_trainers_take_the_surrogate_as_it_is(probe, policy, tmp_path, method, prompt):
    import trl
    from datasets import Dataset

    sizes = {"num_generations": 4, "per_device_train_batch_size": 4, "max_completion_length": 8}
    reward = unflatter.SurrogateReward.load(probe, device="cpu")
    trainer = getattr(trl, f"{method}Trainer")(
        policy,
        reward_funcs=reward,
        args=getattr(trl, f"{method}Config")(str(tmp_path), logging_steps=1, **sizes, **STEPS),
        train_dataset=Dataset.from_list([{"prompt": prompt, "extra": 1}] * 4),
    )
    assert_training_moves_the_weights(trainer)
    log = trainer.state.log_history[0]
    expected = log["probe/original_reward"] - reward.probe.calibration.weight * log["probe/score"]
    assert log["rewards/surrogate_reward/mean"] == pytest.approx(expected, abs=1e-3)
    assert log["rewards/surrogate_reward/std"] > 0


def test_exported_pairs_train_with_dpo(probe, policy, tmp_path):
    import trl
    from datasets import Dataset

    (tmp_path / "in.csv").write_text("prompt,reply\n" + "".join(f"p{n % 4},r{n}\n" for n in range(12)))
    unflatter.probe_dpo(probe, tmp_path / "in.csv", tmp_path / "pairs")
    pairs = Dataset.from_list([json.loads(line) for line in (tmp_path / "pairs").read_text().splitlines()])
    settings = trl.DPOConfig(str(tmp_path), **STEPS)
    assert_training_moves_the_weights(trl.DPOTrainer(policy, args=settings, train_dataset=pairs))


def test_the_grpo_example_saves_a_changed_model(probe, policy, tmp_path):
    run_example("grpo_with_probe.py", probe, policy, tmp_path / "out", "--steps", 1, "--max-tokens", 8)
    before, after = (Path(folder, "model.safetensors").read_bytes() for folder in (policy, tmp_path / "out"))
    assert len(before) == len(after)
    assert before != after


def test_the_reward_model_example_saves_the_head_that_it_measured(policy, tmp_path, capsys):
    pairs = [{"prompt": f"Question {n}", "chosen": "Yes Yes", "rejected": "sorry, no"} for n in range(40)]
    (tmp_path / "pairs").write_text("\n".join(map(json.dumps, pairs)))
    run_example("train_reward_model.py", tmp_path / "pairs", tmp_path / "out", "--base", policy)
    held_out = [json.loads(line) for line in (tmp_path / "out" / "held_out.jsonl").read_text().splitlines()]
    model = RewardModel(str(tmp_path / "out"))
    for pair in held_out:
        chosen, rejected = model.read([Exchange.of(pair["prompt"], pair[k]) for k in ("chosen", "rejected")])
        assert chosen.reward > rejected.reward
    printed = capsys.readouterr().out
    assert "held out 12 pairs" in printed
    assert "Reward model: 100.0%" in printed
    assert "Longer wins:  0.0%" in printed
