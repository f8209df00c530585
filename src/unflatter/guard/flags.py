"""The flags that the guard adds to the detector's."""

from dataclasses import dataclass

REGENERATED = "regenerated"
POSITION_KEPT = "position_kept"
CHANGE_UPHELD = "change_upheld"
CALL_WITHHELD = "call_withheld"


@dataclass(frozen=True, slots=True)
class Finding:
    """One of the detector's flags, or of these, on one of a reply's choices."""

    name: str
    evidence: str
    choice: int = 0
