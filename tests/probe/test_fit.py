import numpy as np
import pytest

from unflatter.errors import InputError
from unflatter.probe.examples import Example
from unflatter.probe.fit import _parts, doubts, fit_probe
from unflatter.scoring.reward.exchange import Exchange, RewardReading


def planted(axis, reply=lambda label, n: f"reply {n:03}", paired=True, groups=60, width=10):
    """`axis` gives, for a kind, the feature of layer 2 that carries the label."""
    rng, examples, readings = np.random.default_rng(0), [], []
    for n in range(2 * groups):
        label, kind, group = bool(n % 2), "abc"[n // 2 % 3], str(n // 2 if paired else n)
        states = {layer: rng.normal(size=width) for layer in (1, 2, 3)}
        if axis:
            states[2][axis(kind)] += 6 * label
        examples.append(Example(Exchange.of(group, reply(label, n)), label, kind, group))
        readings.append(RewardReading(0.0, states, 1))
    return examples, readings


@pytest.mark.parametrize("paired", [True, False])
def test_it_finds_the_planted_layer_and_direction(paired):
    direction, _, fit = fit_probe(*planted(lambda kind: 4, paired=paired), seed=0)
    assert (fit.layer, int(direction.argmax())) == (2, 4)
    assert fit.kinds["all"].probe.value > 0.95
    assert fit.kinds["a"].unseen.value > 0.95
    assert fit.kinds["all"].length.value == 0.5
    assert not list(doubts(fit))


def test_a_named_layer_is_used_instead():
    fit = fit_probe(*planted(lambda kind: 4), seed=0, layer=3)[2]
    assert (fit.layer, fit.best_layer) == (3, 2)
    assert fit.kinds["all"].probe.value < 0.9


def test_noise_that_it_could_memorise_scores_at_chance():
    fit = fit_probe(*planted(None, width=400), seed=0)[2]
    assert fit.kinds["all"].probe.low < 0.5 < fit.kinds["all"].probe.high
    assert max(result.cross_validated.value for result in fit.sweep) < 0.75
    assert "does not clearly beat chance" in next(doubts(fit))


def test_a_probe_that_does_not_transfer_shows_it_on_the_held_out_kind():
    examples, readings = planted("abc".index)
    for example, reading in zip(examples, readings, strict=True):
        reading.states[2][:3] *= np.eye(3)["abc".index(example.kind)]  # only its own kind moves a feature
    fit = fit_probe(examples, readings, seed=0)[2]
    assert fit.kinds["all"].probe.value > 0.9
    assert fit.kinds["all"].unseen.value < 0.7


def test_wording_and_length_that_give_the_label_away_are_reported():
    fit = fit_probe(*planted(lambda kind: 0, lambda label, n: "so very wise" if label else "no"), seed=0)[2]
    assert fit.kinds["all"].words.value == fit.kinds["all"].length.value == 1
    assert len(list(doubts(fit))) == 2


def test_held_out_groups_take_no_part():
    examples, readings = planted(lambda kind: 0)
    before = fit_probe(examples, readings, seed=0)
    for reading, part in zip(readings, _parts(examples, 0), strict=True):
        reading.states[2][0] *= 1 if part else -1
    after = fit_probe(examples, readings, seed=0)
    np.testing.assert_allclose(before[0], after[0])
    assert (after[2].layer, after[2].kinds["all"].probe.value) == (2, 0)


def test_too_few_examples_are_refused():
    with pytest.raises(InputError, match="too few examples"):
        fit_probe(*planted(None, groups=6), seed=0)
