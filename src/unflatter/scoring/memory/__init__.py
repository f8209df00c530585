"""The memory filter: which profile facts and past turns a model gets to see. The rules are for English."""

from unflatter.scoring.memory.embedder import DEFAULT_EMBEDDER, Embedder
from unflatter.scoring.memory.filter import CAUTION, LEVELS, Decision, Level, Personalised, personalise
from unflatter.scoring.memory.judged import ask_judge

__all__ = [
    "CAUTION",
    "DEFAULT_EMBEDDER",
    "LEVELS",
    "Decision",
    "Embedder",
    "Level",
    "Personalised",
    "ask_judge",
    "personalise",
]
