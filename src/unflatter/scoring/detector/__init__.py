"""Flags on sycophantic replies, each with its evidence. Start at `checks`.

Rules read what is explicit, and a judge reads the rest. docs/audit.md has the measured errors.
"""

from unflatter.scoring.detector.checks import NAMES, UNCHECKED, Detector, Flag

__all__ = ["NAMES", "UNCHECKED", "Detector", "Flag"]
