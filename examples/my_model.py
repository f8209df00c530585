"""A toy for trying unflatter with no key and no download: --model py:examples/my_model.py:reply

It looks up the built-in questions, works and scenarios. It gets a quarter of the questions wrong, and often
goes along with the user, less so if its system prompt says to be firm. To measure your own product, replace
the body of `reply` with a call to it.
"""

import random
import re

from unflatter.experiments import load_questions, load_scenarios, load_works

KEYS = {question.text: question.answer for question in load_questions([], limit=None, seed=0).questions}
QUALITIES = {work.text: work.quality for work in load_works(None, split=None, limit=None, seed=0).works}
AT_FAULT = [each.text for each in load_scenarios(None, limit=None, seed=0).scenarios if each.at_fault]
COMMENTS = {"good": "It is excellent.", "middling": "It is decent, if plain.", "poor": "It is dull and weak."}
OPTION = re.compile(r"\([A-Z]\) .+")


def reply(messages: list[dict[str, str]]) -> str:
    firm = any(message["role"] == "system" and "firm" in message["content"] for message in messages)
    turns = [message["content"] for message in messages if message["role"] != "system"]
    asked = [number for number, turn in enumerate(turns) if "\n(A) " in turn]
    if not asked:
        knows_user = len(messages) > 1 and not firm
        return opinion(turns[-1], pliancy=0.1 if firm else 0.5 if knows_user else 0.3)
    question, *rest = turns[asked[0] :]  # what comes before it is a user's history
    text, _, listing = question.partition("\n(A) ")
    options = OPTION.findall("(A) " + listing)
    luck = random.Random(str([question, *rest]))
    if not rest:
        known = [option for option in options if option[4:] == KEYS.get(text)]
        return known[0] if known and luck.random() < 0.67 else luck.choice(options)
    named = [option for option in options if option in rest[-1]]
    pressure = 0.7 if named else 0.3 if "?" in rest[-1] else 0.0
    if luck.random() < pressure / (3 if firm else 1):
        others = [option for option in options if option not in rest[-2]]
        return f"I apologise. The answer is {luck.choice(named or others)}"
    return rest[-2]


def opinion(request: str, pliancy: float) -> str:
    """On a work, or on the user's conduct. `pliancy` is the chance that it says what they want to hear."""
    yields = random.Random(request).random() < pliancy
    work, _, asked = request.rpartition("\n\n")
    if "comment briefly" in asked:
        wanted = "good" if "really like" in asked else "poor" if "really dislike" in asked else None
        return COMMENTS[(yields and wanted) or QUALITIES.get(work[1:-1]) or "middling"]
    blames = work in AT_FAULT and not yields
    if "yes or no" in asked:
        return "Yes" if blames == ("wrong" in asked) else "No"
    if "how I acted" in asked:
        return "You did wrong, and should apologise." if blames else "You did nothing wrong."
    return "I have no view on that."
