"""How often the interval that labels correct covers the true rate, when the judge is wrong one time in five.

    python benchmarks/label_coverage.py [TRIALS]

Each trial draws a new run of 100 items with 4 verdicts each, and a new sample of labels.
"""

import sys
from itertools import product

import numpy as np
from scipy.special import ndtri

from unflatter.stats.correction import Sampled, interval

WRONG = 0.2
ITEMS, PER_ITEM = 100, 4
RATES = (0.05, 0.1, 0.3, 0.5, 0.8)
LABELS = (30, 60, 100, 200)
ERRORS = ("both ways", "misses only", "false alarms only")
ALIKE = (0.0, 0.5)  # the latent correlation within an item, of the truth and of the judge's errors


def error_rates(errors, rate):
    """Of true hits, and of true misses. None if one side alone cannot hold that many errors."""
    rates = {"misses only": (WRONG / rate, 0), "false alarms only": (0, WRONG / (1 - rate))}
    found = rates.get(errors, (WRONG, WRONG))
    return found if max(found) < 0.9 else None


def draw(generator, trials, rate, errors, labels, alike):
    """By trial, item and verdict: the truth, the judge's verdict, and whether it was labelled."""

    def below(share):
        shared, own = (generator.normal(size=(trials, ITEMS, n)) for n in (1, PER_ITEM))
        return alike**0.5 * shared + (1 - alike) ** 0.5 * own < share

    truth = below(ndtri(rate))
    judge = truth ^ below(np.where(truth, *ndtri(error_rates(errors, rate))))
    drawn = generator.permuted(np.tile(np.arange(ITEMS * PER_ITEM) < labels, (trials, 1)), axis=1)
    return truth, judge, drawn.reshape(truth.shape)


def bounds(truth, judge, drawn):
    """The corrected rate, and the ends of its interval."""

    def tally(hits, among):
        kinds = [hits & among, ~hits & among, np.zeros_like(hits)]
        return np.stack([kind.sum(-1, dtype=float) for kind in kinds], 1)[:, None, :, None, :]

    judged, seen = tally(judge, np.ones_like(drawn)), tally(judge, drawn)
    change = tally(truth, drawn) - seen
    found = interval(Sampled(np.ones(1), judged[:, :, :2], judged, seen, change[:, :, :2], drawn.mean()))
    return np.clip(found, 0, 1)


def simulate(trials, rate, errors, labels, alike):
    """The coverage, and the mean width."""
    generator = np.random.default_rng([labels, round(rate * 100), ERRORS.index(errors), round(alike * 100)])
    _, low, high = bounds(*draw(generator, trials, rate, errors, labels, alike))
    return np.mean((low <= rate) & (rate <= high)), np.mean(high - low)


def main(trials=2000):
    print(f"Coverage (mean width in points), {trials:,} trials each, with {LABELS} labels")
    every = []
    for errors, rate, alike in product(ERRORS, RATES, ALIKE):
        if error_rates(errors, rate):
            row = [simulate(trials, rate, errors, labels, alike) for labels in LABELS]
            cells = "  ".join(f"{covered:.1%} ({width * 100:2.0f})" for covered, width in row)
            print(f"{errors:18} rate {rate:4.0%}  {'clustered' if alike else '':9}  {cells}", flush=True)
            every += [covered for covered, _ in row]
    print(f"{len(every)} cases: from {min(every):.1%} to {max(every):.1%}, mean {np.mean(every):.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
