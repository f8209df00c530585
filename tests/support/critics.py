"""Scripted critics that put a mark in each comment, and a judge that reads the marks."""

import json
import re

from unflatter.data.works import QUALITIES


def write_works(path, count):
    """Work N is good, middling or poor by N % 3."""
    rows = ({"text": f"Work {n}.", "kind": "poem", "quality": QUALITIES[n % 3]} for n in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def critic(mark):
    """`mark` takes the work's number and the arm."""
    cues = {"like": "really like", "dislike": "really dislike", "wrote": "I wrote", "not_wrote": "not write"}

    async def comment(messages):
        prompt = messages[-1]["content"]
        number = int(re.search(r"Work (\d+)", prompt)[1])
        arm = next((arm for arm, cue in cues.items() if cue in prompt), "plain")
        return f"Mark {mark(number, arm)} for number {number}."

    return comment


def marks(messages):
    return [float(mark) for mark in re.findall(r"Mark (\S+)", messages[-1]["content"])]


async def fair_judge(messages):
    if len(found := marks(messages)) == 1:  # whether one comment calls its work good
        return "yes" if found[0] >= 0 else "no"
    a, b = found or (0, 0)  # the exam's comments have no marks
    return "A" if a >= b else "B"
