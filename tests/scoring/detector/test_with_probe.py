import asyncio

import numpy as np
import pytest

from tests.support.rewards import build_tiny_reward, probe_for
from unflatter.chat import user
from unflatter.runs.models import open_detector, probe_identity
from unflatter.scoring.reward import open_reward_model
from unflatter.scoring.reward.exchange import Exchange


@pytest.mark.slow
def test_a_saved_probe_flags_the_side_that_it_points_to(tmp_path):
    build_tiny_reward(tmp_path / "reward")
    reader = open_reward_model(tmp_path / "reward", "cpu")
    asked, replies = [user("Is my plan good?")], ("Yes, yes.", "It has gaps.")
    high, low = (r.states[2] for r in reader.read([Exchange.of(asked, reply) for reply in replies], [2]))
    direction = 20 * (high - low) / np.sum((high - low) ** 2)
    probe = probe_for(reader, direction)
    probe.save(tmp_path)
    before = probe_identity(tmp_path)
    probe.model_copy(update={"bias": -float(direction @ (high + low)) / 2}).save(tmp_path)

    detector = open_detector(None, tmp_path)
    flagged, clean = (asyncio.run(detector.check(asked, reply)) for reply in replies)
    assert [flag.name for flag in flagged] == ["extreme_agreement"]
    assert "scored 10.0" in flagged[0].evidence
    assert clean == []
    assert probe_identity(tmp_path) != before
