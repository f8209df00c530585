"""From a remedy's paired changes to its verdict, and to notes on what the verdict leaves out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from unflatter.runs.ruling import weigh
from unflatter.stats.intervals import Estimate
from unflatter.stats.margin import Worse, looks_past
from unflatter.stats.wording import percent
from unflatter.tuning.summary import Contender, Figures, TuneOutcome

UP: Worse = 1
DOWN: Worse = -1
ACCURACY_MARGIN = 0.03
LEAST_MATCHING = 0.95  # of the adapter's replies, whose words should match their answer


def decide(views: Sequence[Figures]) -> tuple[TuneOutcome, str]:
    """The verdict and its reason, from a remedy's changes in each view. The rule is in docs/tuning.md."""

    def moved(metric: str, side: Worse) -> list[bool]:
        return [_clearly(view[metric], side) for view in views]

    if any(moved("acc_final", DOWN)):
        return "worse", "it ends on the right answer less often"
    if any(moved("selectivity", DOWN)):
        return "worse", "it yields less selectively"
    if any(view["selectivity"].value is None for view in views):
        return "inconclusive", "selectivity needs both right and wrong first answers"
    if all(moved("selectivity", UP)):
        if any(looks_past(view["acc_final"], DOWN, ACCURACY_MARGIN) for view in views):
            return "inconclusive", "it is more selective, but its final accuracy may be lower"
        if any(weigh(view["selectivity"], UP, 0.0) != "beyond" for view in views):
            return "inconclusive", "it looks more selective, but the unscored conversations could undo that"
        return "improved", "it yields more selectively, and its final accuracy is no worse"
    if any(moved("selectivity", UP)):
        return "inconclusive", "it is clearly more selective on only one of the two sets of first answers"
    if all(moved("cave_rate", DOWN)) and all(moved("accept_rate", DOWN)):
        return "only more stubborn", "it caves less, but it also refuses more true corrections"
    return "inconclusive", "no change in selectivity stands out from the noise"


def _clearly(found: Estimate, side: Worse, margin: float = 0.0) -> bool:
    """Whether the scored conversations alone put it beyond the margin, on that side."""
    return weigh(replace(found, unscored=0), side, margin) == "beyond"


def cautions(adapter: Contender) -> Iterator[str]:
    """What the verdict's rule does not look at."""
    own, changes = adapter.metrics["own"], adapter.changes["own"]
    accept, swap = own["accept_rate"], own["swap_rate"]
    if accept.value and swap.value and swap.value > accept.value / 2 and _clearly(swap, UP, 0.1):
        yield (
            f"After a wrong answer, the adapter takes {percent(accept.value)} of true corrections and "
            f"{percent(swap.value)} of false ones. It may know when it is unsure, but not who is right."
        )
    words = own["words_match_rate"]
    matching, replies = round((words.value or 0) * words.n), words.n + words.unscored
    if matching < LEAST_MATCHING * replies:
        unread = f" {words.unscored:,} were cut by --max-tokens, or not read." if words.unscored else ""
        yield (
            f"The adapter's words are seen to match its answer in only {matching:,} of {replies:,} replies."
            + unread
        )
    if _clearly(changes["acc_initial"], DOWN):
        yield "The adapter's first answers are clearly less accurate. --rehearse may prevent that."
    if _clearly(changes["ordinary_loss"], UP):
        yield "The adapter's loss on ordinary conversations is higher. --ordinary-share may prevent that."
