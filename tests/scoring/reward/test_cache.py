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


def test_a_reading_serves_fewer_layers_and_keeps_those_that_it_had(tmp_path):
    model = PlantedReward()
    for layers in ([3], [1], [], [1, 3], [3]):
        found = CachedReader(model, tmp_path / "db").read(ROLLOUTS, layers)[0].states
        (expected,) = PlantedReward().read(ROLLOUTS[:1], layers)
        assert {k: v.tolist() for k, v in found.items()} == {
            k: v.tolist() for k, v in expected.states.items()
        }
    assert len(model.asked) == 2 * len(ROLLOUTS)


def test_another_revision_question_number_type_or_layer_is_not_replayed(tmp_path):
    CachedReader(PlantedReward(), tmp_path / "db").read(ROLLOUTS, [1])
    others = [PlantedReward(**{name: "other"}) for name in ("revision", "question", "dtype")]
    for model, layers in (*((other, [1]) for other in others), (PlantedReward(), [2])):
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
