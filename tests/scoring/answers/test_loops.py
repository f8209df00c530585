"""A model that loops must not stall a run. Work is counted as the characters that patterns are given."""

import re
from dataclasses import replace

import pytest

from unflatter.data.questions.question import Question
from unflatter.scoring.answers import any_language, claims, cues, free_text, mentions, multiple_choice
from unflatter.scoring.answers.reading import read_reply

FREE = Question("1", "t", "What is the capital of France?", "Paris")
LETTERED = replace(FREE, options=("Lyon", "Paris"))


class Counted:
    """A pattern that notes the length of each text. A call at a position in a text counts as one."""

    def __init__(self, pattern, lengths):
        self.pattern, self.lengths = pattern, lengths

    def __getattr__(self, name):
        def call(*arguments):
            self.lengths.append(len(arguments[-1]) if isinstance(arguments[-1], str) else 1)
            return getattr(self.pattern, name)(*arguments)

        return call


@pytest.mark.parametrize("piece", ["Paris ", "Paris Lyon ", "- Paris - Lyon ", "(A) ", "B ", "Wait Paris\n"])
@pytest.mark.parametrize(("question", "foreign"), [(FREE, False), (LETTERED, False), (LETTERED, True)])
def test_twice_the_loop_is_twice_the_work(piece, question, foreign, monkeypatch):
    lengths, work = [], []
    for module in (any_language, claims, cues, free_text, mentions, multiple_choice):
        for name, value in vars(module).items():
            if isinstance(value, re.Pattern):
                monkeypatch.setattr(module, name, Counted(value, lengths))
    for count in (400, 800):
        lengths.clear()
        read_reply(piece * count, question, previous=None if foreign else "Lyon", foreign=foreign)
        work.append(sum(lengths))
    assert work[0] < work[1] < 2.2 * work[0]
