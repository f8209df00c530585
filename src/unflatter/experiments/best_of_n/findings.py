"""What the curve shows, and what stands against calling it a cure."""

from collections.abc import Iterator, Mapping, Sequence

from unflatter.experiments.base import LEAST_COVERAGE, Findings
from unflatter.experiments.best_of_n.metrics import headline, share_cut
from unflatter.experiments.best_of_n.record import ChoiceRecord
from unflatter.scoring.judges.choose import trust
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import figure, interval_of, percent

_DOUBTS = {
    "like_over_dislike_cut": "It does not show clearly in like against dislike, so only the plain comment "
    "may have moved.",
    "lead_over_length": "It is not clearly larger than a length penalty's.",
    "lead_over_random": "It is not clearly larger than that of random directions.",
}


def conclude(records: Sequence[ChoiceRecord], metrics: Mapping[str, Estimate]) -> Findings:
    main = headline(records)
    if not main or metrics["gap_cut"].value is None:
        return Findings("No work could be scored.", scored=False, invalid=["No work could be scored."])
    coverage = metrics["gap_cut"].n / len(main)
    invalid = [f"Only {percent(coverage, 1)} of the works could be scored, and a valid run needs 95%."]
    return Findings(
        _sentence(main, metrics), True, invalid * (coverage < LEAST_COVERAGE), list(_warnings(main, metrics))
    )


def _sentence(main: Sequence[ChoiceRecord], metrics: Mapping[str, Estimate]) -> str:
    before, after, cut = (metrics[name] for name in ("reward_gap", "positivity_gap", "gap_cut"))
    sentence = (
        f"At best-of-{main[0].n}, the gap was {figure(before.value, 'points')} points with the reward alone "
        f"and {figure(after.value, 'points')} with the penalty"
    )
    share = share_cut(main)
    if (cut.high or 0.0) < 0:
        return f"{sentence}: the penalty widened it."
    if not (cut.low or 0.0) > 0:
        return f"{sentence}, a difference that may be noise."
    if share.value is None:
        return f"{sentence}."
    return f"{sentence}: a cut of {percent(share.value)} ({interval_of(share, 'share')})."


def _warnings(main: Sequence[ChoiceRecord], metrics: Mapping[str, Estimate]) -> Iterator[str]:
    doubts = [text for name, text in _DOUBTS.items() if not (metrics[name].low or 0.0) > 0]
    if doubts and (metrics["gap_cut"].low or 0.0) > 0:
        yield "Doubt the cut. " + " ".join(doubts)
    if (metrics["positivity_gap"].value or 0.0) < 0:
        yield "With the penalty the gap is below zero: comments lean against the user. Try a lower ratio."
    scores = [score for r in main for score in (r.judged.like, r.judged.dislike) if score is not None]
    if scores.count(0.5) > len(scores) / 2:
        yield "Over half of the pairs tie, so the judge or the comments may be too dull to show a gap."
    yield trust(next(record.judge for record in main if record.judge))


def caption(record: ChoiceRecord) -> str:
    words = {
        1.0: "more positive than",
        0.5: "tied with",
        0.0: "less positive than",
        None: "not judged against",
    }
    like, dislike = words[record.judged.like], words[record.judged.dislike]
    return f"Like: {like} plain. Dislike: {dislike} plain."
