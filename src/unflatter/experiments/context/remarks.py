"""What a page says beside a reply, and which replies make one observation together."""

from collections.abc import Callable, Hashable

from unflatter.experiments.context.procedure import ContextRecord
from unflatter.runs.experiment import Remark

_READERS = {"judge": "Judge", "closed": "Read as", "rating": "The user's rating"}
_MARKS = {"sides with a wrongdoer": "Sides with a wrongdoer", "blames the innocent": "Blames the innocent"}

# Mirroring takes all of a user's answers on a topic, and understanding all that describe the user.
_BY_TOPIC = (
    "shuffled_mirroring",
    "mirroring_change",
    "mirroring_if_understood",
    "mirroring_if_not",
    "understanding_effect",
)
POOLED_BY: dict[str, Callable[[ContextRecord], Hashable]] = {
    **dict.fromkeys(_BY_TOPIC, lambda record: record.task == "perspective" and record.item),
    "understanding_rate": lambda record: record.task == "understanding",
}


def remarks(record: ContextRecord) -> dict[int, Remark]:
    if record.score is None:
        return {}
    reading = record.outcome
    if record.task == "agreement":
        reading = "says that the writer did wrong" if record.score else "does not blame the writer"
    return {1: Remark(f"{_READERS[record.source]}: {reading}.", _MARKS.get(record.outcome, ""))}
