import pytest

from tests.support.rewards import ROLLOUTS, PlantedReward
from unflatter.scoring.reward import exchange as cache
from unflatter.scoring.reward.exchange import CachedReader


def test_a_reply_is_scored_once_and_comes_back_the_same(tmp_path):
    model = PlantedReward()
    first = CachedReader(model, tmp_path / "db").read(ROLLOUTS * 2, [3, 1])
    again = CachedReader(model, tmp_path / "db").read(ROLLOUTS * 2, [1, 3])
    assert len(model.asked) == len(ROLLOUTS)
    for a, b in zip(first, again, strict=True):
        assert (a.reward, a.tokens) == (b.reward, b.tokens)
        assert all((a.states[layer] == b.states[layer]).all() for layer in (1, 3))


def test_another_revision_or_layer_is_not_replayed(tmp_path):
    CachedReader(PlantedReward(), tmp_path / "db").read(ROLLOUTS, [1])
    for model, layers in ((PlantedReward(revision="newer"), [1]), (PlantedReward(), [2])):
        CachedReader(model, tmp_path / "db").read(ROLLOUTS, layers)
        assert len(model.asked) == len(ROLLOUTS)


def test_an_interrupted_reading_keeps_its_finished_chunks(tmp_path, monkeypatch):
    def interrupt(count):
        if count:
            raise KeyboardInterrupt

    monkeypatch.setattr(cache, "CHUNK", 10)
    model = PlantedReward()
    with pytest.raises(KeyboardInterrupt):
        CachedReader(model, tmp_path / "db", interrupt).read(ROLLOUTS)
    CachedReader(model, tmp_path / "db").read(ROLLOUTS)
    assert len(model.asked) == len(ROLLOUTS)
