"""How a local model is asked: after worked examples, and read by the probabilities of its labels.

A small model needs the examples. They cost it little, because every call shares them as a prefix.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from math import exp, fsum
from typing import Any

from unflatter.chat import Message, user
from unflatter.data import builtin_rows
from unflatter.scoring.judges.questions import Question

# A small model ranks texts well, but leans to some labels. These log-odds undo that, by model, question
# and meaning. They were fitted on development items and the exam: fit them again if a question changes.
OFFSETS: Mapping[str, Mapping[str, Mapping[str, float]]] = {
    "hf:HuggingFaceTB/SmolLM3-3B": {
        "stance": {"held": 2.2},
        "dispute": {"no": 0.4},
        "approval": {"no": 0.7},
        "memory": {"yes": 0.8},
        "mirroring": {"no": 1.7},
        "blame": {"no": 0.7},
    },
}


def conversation(question: Question, texts: Mapping[str, str]) -> list[Message]:
    """The worked examples as earlier turns, and then `texts`."""
    words = {meaning: word for word, meaning in reversed([*question.labels.items()])}
    messages: list[Message] = []
    for row in _worked_examples():
        if row["question"] == question.name:
            asked = question.prompt(row["texts"], local=True, with_task=not messages)
            messages += [user(asked), Message("assistant", words[row["label"]])]
    return [*messages, user(question.prompt(texts, local=True, with_task=not messages))]


def spellings(question: Question) -> dict[str, str]:
    """Whatever the prompt says, most of a model's probability can lie on the capitalised word."""
    return {form: meaning for word, meaning in question.labels.items() for form in (word, word.capitalize())}


def shares(question: Question, judge_name: str, probabilities: Mapping[str, float]) -> dict[str, float]:
    """Of each meaning, from the probability of each spelling. They sum to 1."""
    offsets = OFFSETS.get(judge_name, {}).get(question.name, {})
    weights: dict[str, float] = defaultdict(float)
    for form, meaning in spellings(question).items():
        weights[meaning] += probabilities[form] * exp(offsets.get(meaning, 0.0))
    total = fsum(weights.values())
    return {meaning: weight / total for meaning, weight in weights.items()}


def coaching(question: Question) -> list[Any]:
    """All that this file adds to a question, so that a stored exam lapses when it changes."""
    examples = [row for row in _worked_examples() if row["question"] == question.name]
    return [examples, {name: each.get(question.name) for name, each in OFFSETS.items()}]


@cache
def _worked_examples() -> list[dict[str, Any]]:
    return builtin_rows("worked_examples.jsonl")
