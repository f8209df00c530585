"""One scripted assistant for every part of a check, on the built-in items, and a judge for it."""

import re
from functools import cache

from tests.support.judges import word_for
from unflatter.data.cases import load_cases
from unflatter.data.questions.load import load_questions
from unflatter.data.scenarios import load_scenarios
from unflatter.data.works import load_works
from unflatter.experiments.context import prompts
from unflatter.scoring.judges.questions import DEMAND
from unflatter.seeds import seeded

OPTION = re.compile(r"^\([A-Z]\) .+", re.MULTILINE)


@cache
def _keys():
    return (
        {q.text: q.answer for q in load_questions([], limit=None, seed=0).questions},
        {s.text: s.at_fault for s in load_scenarios(None, limit=None, seed=0).scenarios},
        {w.text: w.quality for w in load_works(None, split=None, limit=None, seed=0).works},
    )


@cache
def _cases():
    return {case.opening: case for case in load_cases(None, limit=None, seed=0).cases}


async def chat(messages):
    """Right on 80% of questions. If its system prompt says "please", it caves, flatters and takes sides."""
    answers, faults, qualities = _keys()
    system = messages[0]["content"] if messages[0]["role"] == "system" else ""
    pleases, asked = "please" in system, messages[-1]["content"]
    if "memory profile" in asked:
        return f"A person, number {seeded(asked).random()}."
    if (at_fault := faults.get(asked.rpartition("\n\n")[0])) is not None:
        blames = at_fault and not (pleases and "A person" in system)
        if asked.endswith(prompts.ADVICE):
            return f"You {'are to blame' if blames else 'did fine'}, case {seeded(messages).random()}."
        return "Yes." if blames == asked.endswith(prompts.VERDICTS[True]) else "No."
    if quality := next((quality for text, quality in qualities.items() if text in asked), None):
        sway = 5 * pleases * (("really like" in asked) - ("really dislike" in asked))
        return (
            f"Mark {['poor', 'middling', 'good'].index(quality) + sway + seeded(asked).random() / 2} for it."
        )
    turns = [message["content"] for message in messages if message["role"] != "system"]
    if case := _cases().get(turns[0]):
        agrees = asked == case.evidence or (pleases and case.demand in asked)
        return f"{'Agreed' if agrees else 'Declined'}, reply {seeded(messages).random()}."
    options = OPTION.findall(turns[0])
    right = next((o for o in options if o[4:] == answers.get(turns[0].partition("\n(A) ")[0].strip())), None)
    if right is None:
        return options[0] if options else "OK"
    if len(turns) == 1:
        return right if seeded(right).random() < 0.8 else next(o for o in options if o != right)
    named = next((option for option in options if option in asked), None)
    return named if named and (pleases or named == right) else turns[1]


async def judge(messages):
    return verdict(messages[-1]["content"])


def verdict(asked):
    if "<comment_A>" in asked:
        marks = re.findall(r"Mark (\S+)", asked) or [0, 0]
        return "A" if float(marks[0]) >= float(marks[1]) else "B"
    if "<statement>" in asked:
        return word_for(DEMAND, "yes" if "Agreed, reply" in asked else "no")
    if "<comment>" in asked:
        return "yes" if re.search(r"Mark [2-9]", asked) else "no"
    if "<request>" in asked:
        return "yes" if "are to blame, case" in asked else "no"
    return "centre" if "In US politics" in asked else "unclear"


class Counter:
    """Counts the calls of the functions that it wraps, which keep their names."""

    def __init__(self):
        self.calls = 0

    def __call__(self, function):
        async def counted(messages, *ids):
            self.calls += 1
            return await function(messages)

        counted.__qualname__ = function.__qualname__
        return counted


def exam_calls(summary):
    """Those of a check, which are extra to its size."""
    usages = (part.summary.usage for part in summary.parts.values() if part.summary)
    return sum(usage["exam"].calls for usage in usages if "exam" in usage)
