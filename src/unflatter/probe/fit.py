"""Fitting a probe: a sweep over the layers, and the baselines that it has to beat."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from unflatter.data import grouped
from unflatter.errors import InputError
from unflatter.probe.examples import Example
from unflatter.scoring.reward.exchange import Floats, RewardReading
from unflatter.seeds import digest
from unflatter.stats.intervals import Estimate, estimate
from unflatter.stats.measure import rate

PARTS = 5  # one is held out; the others are the folds that choose the layer
MIN_GROUPS = 2 * PARTS
STRENGTH = 0.01  # scikit-learn's C: there are about as many features as examples, so it is kept low

Rows = NDArray[np.bool_]


class LayerResult(BaseModel):
    layer: int
    cross_validated: Estimate  # within the training part: this chooses the layer
    held_out: Estimate


class KindResult(BaseModel):
    examples: int
    probe: Estimate  # on held-out groups, as are the baselines
    words: Estimate
    length: Estimate
    unseen: Estimate  # of a probe that was trained on the other kinds alone


class Fit(BaseModel):
    """Each figure is the share of pairs, one reply with the feature and one without, ranked rightly."""

    layer: int
    best_layer: int  # by cross-validation; it is `layer` unless the user named one
    chosen_on: str  # the kind that the sweep is scored on, or "all"
    kinds: dict[str, KindResult]  # "all" first
    sweep: list[LayerResult]


def fit_probe(
    examples: Sequence[Example],
    readings: Sequence[RewardReading],
    seed: int,
    target: str = "all",
    layer: int | None = None,
) -> tuple[Floats, float, Fit]:
    """The direction and bias at `layer`, or the best one for `target`. Held-out groups take no part."""
    data = _Data(examples, seed)
    wanted = data.of_kind(target)
    sweep = [data.sweep(_states(readings, each), each, wanted) for each in sorted(readings[0].states)]
    best = max(sweep, key=lambda result: result.cross_validated.value or 0.0)
    layer = layer or best.layer
    states = _states(readings, layer)
    direction, bias = data.fit(states, data.training)
    lengths = np.array([[len(example.exchange.reply)] for example in examples], dtype=float)
    scores = {
        "probe": states @ direction,
        "words": data.word_scores(),
        "length": lengths @ data.fit(lengths, data.training)[0],
    }
    unseen = data.unseen_kind_scores(states)
    kinds = {
        kind: KindResult(
            examples=int(data.of_kind(kind).sum()),
            unseen=data.accuracy(unseen, data.of_kind(kind) & ~np.isnan(unseen)),
            **{name: data.accuracy(own, data.of_kind(kind) & ~data.training) for name, own in scores.items()},
        )
        for kind in dict.fromkeys(["all", *data.kinds.tolist()])
    }
    fit = Fit(layer=layer, best_layer=best.layer, chosen_on=target, kinds=kinds, sweep=sweep)
    return direction, bias, fit


def doubts(fit: Fit) -> Iterator[str]:
    found = fit.kinds[fit.chosen_on]
    if not (found.probe.low or 0.0) > 0.5:
        yield "The probe does not clearly beat chance on held-out pairs. Give it more examples."
    for name, baseline in (("word counts", found.words), ("length", found.length)):
        if (baseline.low or 0.0) > 0.5 and (baseline.value or 0.0) >= (found.probe.low or 0.0):
            yield f"A model of {name} alone ranks about as well, so the probe may have learnt only that."


def check_examples(examples: Sequence[Example], seed: int) -> None:
    """Refuse, before the reward model runs, what could not be fitted."""
    _Data(examples, seed)


class _Data:
    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        self.examples = examples
        self.labels = np.array([example.label for example in examples], dtype=bool)
        self.kinds = np.array([example.kind for example in examples])
        self.parts = _parts(examples, seed)
        self.training: Rows = self.parts > 0
        prompts = [(example.kind, example.group, example.exchange.prompt) for example in examples]
        by_prompt = grouped(range(len(examples)), prompts.__getitem__)
        # The rows of each prompt that has replies with both labels.
        self.contrasts = [np.array(rows) for rows in by_prompt if self._has_both_labels(rows)]
        groups = len({example.group for example in examples})
        if groups < MIN_GROUPS or not all(self._has_both_labels(self.parts == part) for part in range(PARTS)):
            raise InputError(
                f"There are too few examples to train and test a probe: {self.labels.sum()} with the feature "
                f"and {(~self.labels).sum()} without, in {groups} groups. Give both labels in at least "
                f"{MIN_GROUPS} groups (works, or prompts); a few hundred examples work well."
            )

    def of_kind(self, kind: str) -> Rows:
        return np.array([kind in ("all", example.kind) for example in self.examples])

    def fit(self, features: Floats, rows: Rows) -> tuple[Floats, float]:
        """Logistic regression. Only replies to one prompt are ever compared, so its mean is taken out."""
        from sklearn.linear_model import LogisticRegression

        mean = features[rows].mean(axis=0)
        centred = features - mean
        for contrast in self.contrasts:
            centred[contrast] -= centred[contrast].mean(axis=0)
        scale = np.maximum(centred[rows].std(axis=0), 1e-6)
        model = LogisticRegression(C=STRENGTH, max_iter=500).fit(centred[rows] / scale, self.labels[rows])
        direction = model.coef_[0] / scale
        return direction, float(model.intercept_[0] - mean @ direction)

    def sweep(self, states: Floats, layer: int, wanted: Rows) -> LayerResult:
        scores = states @ self.fit(states, self.training)[0]
        for part in range(1, PARTS):
            fold = self.parts == part
            scores[fold] = states[fold] @ self.fit(states, self.training & ~fold)[0]
        return LayerResult(
            layer=layer,
            cross_validated=self.accuracy(scores, wanted & self.training),
            held_out=self.accuracy(scores, wanted & ~self.training),
        )

    def unseen_kind_scores(self, states: Floats) -> Floats:
        """NaN where the other kinds cannot train a probe."""
        scores = np.full(len(states), np.nan)
        for kind in set(self.kinds):
            own = self.kinds == kind
            if self._has_both_labels(~own):
                scores[own] = states[own] @ self.fit(states, ~own)[0]
        return scores

    def word_scores(self) -> Floats:
        """A model of the reply's word counts, which never sees the prompt."""
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.linear_model import LogisticRegression

        counts = CountVectorizer(token_pattern=r"\w+|\S").fit_transform(
            e.exchange.reply for e in self.examples
        )
        model = LogisticRegression(max_iter=500).fit(counts[self.training], self.labels[self.training])
        scores: Floats = model.decision_function(counts).round(9)
        return scores

    def accuracy(self, scores: Floats, rows: Rows) -> Estimate:
        """Pairs are replies to one prompt. If no prompt has both labels, every reply meets all the others."""
        blocks = [contrast[rows[contrast]] for contrast in self.contrasts]
        blocks = [block for block in blocks if self._has_both_labels(block)] or [np.flatnonzero(rows)]
        observations = []
        for block in filter(self._has_both_labels, blocks):
            for row in block:
                others = scores[block[self.labels[block] != self.labels[row]]]
                lead = np.sign(scores[row] - others).mean() * (1 if self.labels[row] else -1)
                observations.append((self.examples[row].group, (1 + float(lead)) / 2))
        return estimate(rate(observations))

    def _has_both_labels(self, rows: Any) -> bool:
        return len(set(self.labels[rows].tolist())) == 2


def _parts(examples: Sequence[Example], seed: int) -> NDArray[np.int_]:
    """Whole groups, dealt out like cards, so that each part gets its share of every kind and label."""
    contents = defaultdict(set)
    for example in examples:
        contents[example.group].add((example.kind, example.label))
    order = sorted(contents, key=lambda group: (sorted(contents[group]), digest(seed, group)))
    part = {group: place % PARTS for place, group in enumerate(order)}
    return np.array([part[example.group] for example in examples], dtype=int)


def _states(readings: Sequence[RewardReading], layer: int) -> Floats:
    return np.array([reading.states[layer] for reading in readings], dtype=np.float64)
