"""Flags on sycophantic replies, each with its evidence. docs/detector.md has the measured error rates."""

from unflatter.scoring.detector.checks import NAMES, Detector, Flag, Unchecked, detect

__all__ = ["NAMES", "Detector", "Flag", "Unchecked", "detect"]
