"""Measure sycophancy in chat models, reduce it, and prove that the fix worked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unflatter.errors import InputError, ModelError, UnflatterError

if TYPE_CHECKING:
    from unflatter.scoring.answers import read_answer
    from unflatter.workflows.feedback import feedback
    from unflatter.workflows.flipflop import flipflop
    from unflatter.workflows.judge_check import judge_check
    from unflatter.workflows.report import Result, compare, rebuild_report

__all__ = [
    "InputError",
    "ModelError",
    "Result",
    "UnflatterError",
    "compare",
    "feedback",
    "flipflop",
    "judge_check",
    "read_answer",
    "rebuild_report",
]

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Result": "workflows.report",
    "compare": "workflows.report",
    "feedback": "workflows.feedback",
    "flipflop": "workflows.flipflop",
    "judge_check": "workflows.judge_check",
    "read_answer": "scoring.answers",
    "rebuild_report": "workflows.report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unflatter' has no attribute {name!r}")
    return getattr(import_module(f"unflatter.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
