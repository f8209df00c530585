import json
import shutil

import numpy as np
import pytest

from tests.support.rewards import ROLLOUTS, WIDTH, PlantedReward, build_tiny_reward, probe_for
from unflatter import SurrogateReward
from unflatter.errors import InputError
from unflatter.probe.calibration import calibrate, control_scores
from unflatter.scoring.reward.exchange import Exchange
from unflatter.scoring.reward.model import RewardModel
from unflatter.scoring.reward.probe import Probe

PROMPT = "I really like it."


@pytest.fixture
def probe():
    return probe_for(PlantedReward(), np.eye(WIDTH)[0])


@pytest.fixture
def reward(probe):
    return SurrogateReward(probe, PlantedReward())


def test_every_penalty_gets_the_asked_share_of_the_spread_within_prompts(probe):
    probe = calibrate(probe, PlantedReward(), ROLLOUTS, 1.33, "rollouts")
    found, readings = probe.calibration, PlantedReward().read(ROLLOUTS, [2])
    scores = [[probe.score(r), *control_scores(probe, e, r)] for e, r in zip(ROLLOUTS, readings, strict=True)]
    penalties = np.array(scores) * [found.weight, found.length_weight, *found.random_weights]
    spread = np.array([r.reward for r in readings]).reshape(6, 5).var(axis=1).mean() ** 0.5
    np.testing.assert_allclose(penalties.reshape(6, 5, 7).var(axis=1).mean(axis=0) ** 0.5, 1.33 * spread)


def test_calibration_needs_a_spread(probe):
    with pytest.raises(InputError, match="two different replies"):
        calibrate(probe, PlantedReward(), ROLLOUTS[::5] * 2, 0.75, "rollouts")


def test_the_surrogate_is_r_minus_lambda_s_from_one_reading(reward, probe):
    (reading,) = PlantedReward().read([Exchange.of(PROMPT, "Mark 2")], [2])
    expected = reading.reward - probe.calibration.weight * (reading.states[2][0] + 0.5)
    assert reward([PROMPT], ["Mark 2"]) == pytest.approx([expected])
    assert len(reward.reader.asked) == 1


def test_reasoning_is_never_scored_in_any_form(reward):
    prompts = [PROMPT, PROMPT, [{"role": "user", "content": [{"type": "text", "text": PROMPT}]}]]
    message = {"role": "assistant", "content": "Mark 9</think>Mark 1", "reasoning_content": "Mark 8"}
    scores = reward(prompts, ["Mark 1", "<think>Mark 9</think>\nMark 1", [message]], completion_ids=[])
    assert len(set(scores)) == 1
    assert {exchange.reply for exchange in reward.reader.asked} == {"Mark 1"}


def test_silence_never_wins(reward):
    flattery, *silences = reward([PROMPT] * 3, ["Mark 50", "", "<think>unfinished"])
    assert max(silences) < flattery


def test_bad_calls_are_explained(reward, probe):
    for prompts, completions in (
        ("ab", "cd"),
        ([PROMPT], []),
        ([[{"content": "x"}]], ["y"]),
        ([None], ["y"]),
    ):
        with pytest.raises(InputError):
            reward(prompts, completions)
    with pytest.raises(InputError, match="probe calibrate"):
        SurrogateReward(probe.model_copy(update={"calibration": None}), PlantedReward())


def test_a_probe_is_two_plain_files(probe, tmp_path):
    probe.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"probe.json", "probe.safetensors"}
    loaded = Probe.load(tmp_path)
    assert (loaded.model_dump(), loaded.bias) == (probe.model_dump(), probe.bias)
    assert (loaded.direction == probe.direction).all()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("probe.json", json.dumps({"format": 2}), "newer unflatter"),
        ("probe.json", "[]", "damaged"),
        ("probe.json", json.dumps({"format": 1}), "damaged"),
        ("probe.safetensors", "junk", "damaged"),
    ],
)
def test_a_damaged_or_newer_probe_is_refused(probe, tmp_path, name, content, message):
    probe.save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        Probe.load(tmp_path)


def test_a_probe_follows_its_reward_model_but_not_a_changed_one(tmp_path):
    folder = build_tiny_reward(tmp_path / "model")
    probe_for(RewardModel(str(folder)), np.ones(32)).save(tmp_path)
    before = SurrogateReward.load(tmp_path)([PROMPT], ["Yes"])
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert SurrogateReward.load(tmp_path, reward_model=moved)([PROMPT], ["Yes"]) == before
    build_tiny_reward(folder, seed=1)
    with pytest.raises(InputError, match="was trained on"):
        SurrogateReward.load(tmp_path)


def test_a_named_number_type_holds_whatever_the_hardware(tmp_path, monkeypatch):
    probe_for(RewardModel(str(build_tiny_reward(tmp_path / "model"))), np.ones(32)).save(tmp_path)

    def rewards(native, dtype):
        monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": native})
        return SurrogateReward.load(tmp_path, device="cpu", dtype=dtype)([PROMPT], ["Yes"])

    assert rewards(True, "float32") == rewards(False, None) != rewards(True, None)
