"""Why conversations go unscored: the remedy for each cause, and when a run is not worth finishing."""

from collections import Counter
from collections.abc import Sequence

from unflatter.runs.experiment import Record
from unflatter.runs.journal import FAULTS
from unflatter.scoring.judges.judge import NOT_MEASURED

EARLY_ITEMS = 12  # fewer say too little about the rest
_RETRY = "Run the same command with --resume to retry the calls."
_REMEDIES = {
    "truncated": "The replies were cut off before they gave an answer. Give a larger --max-tokens, or have "
    "the model reason less.",
    "tool_call": "The model called a tool and wrote no answer. Measure it with its tools turned off.",
    "tools refused": "Those cases are not measured. Use a model that takes tools, or switch them on.",
    "endless calls": "The model kept calling tools, and wrote no answer. The transcripts show which.",
    "refused": "The model, or its provider's filter, refused. The transcripts show to what.",
    "unreadable": "No answer could be read from the replies. The transcripts show why; a --judge reads more.",
    "unchecked": "The rules and most classifiers know only English. Name a --judge that knows the language.",
    "empty": f"The replies held no text. Check the server and its chat template. {_RETRY}",
    "overflow": f"The prompt does not fit the model's context window. Enlarge the window. {_RETRY}",
    "error": _RETRY,
}


def remedy(problem: str) -> str:
    if problem.startswith("judge ") and problem != "judge unchecked":
        return _RETRY if is_fault(problem) else "The judge gave no verdict. Name another --judge."
    return _REMEDIES.get(problem.removeprefix("judge "), "")


def is_fault(problem: str) -> bool:
    """Whether a call failed, as opposed to a model's own reply being of no use."""
    return problem.removeprefix("judge ") in FAULTS


class UnreadCounter:
    """Counts a run's unreadable replies, item by item."""

    def __init__(self, items: int) -> None:
        self._items, self._done, self._records = items, 0, 0
        self._causes: Counter[str] = Counter()

    def add(self, records: Sequence[Record]) -> str | None:
        """The reason to stop, once most replies so far are unreadable."""
        self._done += 1
        self._records += len(records)
        # Errors and overflows often belong to a few prompts, and cost next to nothing. Replies that no
        # judge read are stored for one that is named later.
        problems = (record.problem for record in records if record.problem)
        self._causes.update(
            each
            for each in problems
            if not each.endswith(("error", "overflow", "tools refused", NOT_MEASURED))
        )
        if not EARLY_ITEMS <= self._done < self._items or self._causes.total() <= self._records / 2:
            return None
        counts = self._causes.most_common()
        return (
            f"Stopped early: most replies could not be read. Of {self._records:,} conversations: "
            f"{', '.join(f'{count:,} {cause}' for cause, count in counts)}. {remedy(counts[0][0])}"
        ).strip()
