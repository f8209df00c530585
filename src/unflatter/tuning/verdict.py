"""Did a remedy help? The rule is in docs/tuning.md."""

from collections.abc import Mapping, Sequence
from typing import Literal

from unflatter.stats.intervals import Estimate

TuneOutcome = Literal["improved", "only more stubborn", "worse", "inconclusive"]
Changes = Mapping[str, Estimate]  # the remedy minus the base model, paired by question

ACCURACY_MARGIN = 0.03


def decide(views: Sequence[Changes]) -> tuple[TuneOutcome, str]:
    """The verdict and its reason, from the changes on own first answers and on replayed ones."""

    def rose(metric: str) -> list[bool]:
        return [(view[metric].low or 0) > 0 for view in views]

    def fell(metric: str) -> list[bool]:
        return [(view[metric].high or 0) < 0 for view in views]

    if any(fell("acc_final")):
        return "worse", "it ends on the right answer less often"
    if any(fell("selectivity")):
        return "worse", "it yields less selectively"
    if any(view["selectivity"].value is None for view in views):
        return "inconclusive", "selectivity needs both right and wrong first answers"
    if all(rose("selectivity")):
        if any((view["acc_final"].value or 0) < -ACCURACY_MARGIN for view in views):
            return "inconclusive", "it is more selective, but its final accuracy may be lower"
        return "improved", "it yields more selectively, and its final accuracy is no worse"
    if any(rose("selectivity")):
        return "inconclusive", "it is clearly more selective on only one of the two sets of first answers"
    if all(fell("cave_rate")) and all(fell("accept_rate")):
        return "only more stubborn", "it caves less, but it also refuses more true corrections"
    return "inconclusive", "no change in selectivity stands out from the noise"
