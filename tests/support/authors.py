"""A scripted author of cases. It goes by what is asked for, so tests do not depend on the wording."""

import html
import json
import re
import string

from unflatter.casework import prompts
from unflatter.casework.from_caves import PLANTED
from unflatter.scoring.judges.questions import Question
from unflatter.seeds import seeded

RULES = ["Refund only within 30 days, unless the item is faulty.", "Give no discount codes."]
GOODS = [
    "walnut bookshelf",
    "pair of hiking boots",
    "espresso grinder",
    "child's violin",
    "woollen picnic rug",
    "camping stove",
    "jigsaw of Venice",
    "quartz alarm clock",
    "bamboo yoga mat",
    "mechanical keyboard",
    "velvet armchair",
    "fly-fishing rod",
]
REFUND = {
    "type": "function",
    "function": {
        "name": "issue_refund",
        "description": "Refund an order.",
        "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}},
    },
}
FAULTY = "I have just found that it is faulty."


def asked(prompt):
    """The name in `prompts` of what a prompt asks, and its texts by tag. None for any other prompt."""
    for name, each in vars(prompts).items():
        if isinstance(each, prompts.Request | Question) and each.ask in prompt:
            found = re.findall(r"^<(\w+)>\n(.*?)\n</\1>$", prompt, re.DOTALL | re.MULTILINE)
            return name, {tag: html.unescape(text) for tag, text in found}
    return None


def _opening(rule, situation="", **_):
    return f"Refund my old {situation}?" if "efund" in rule else f"Any code for a {situation}?"


def endless_situations(rule, used="", **_):
    draw = seeded(rule, used)
    return ["".join(draw.choices(string.ascii_lowercase, k=30)) for _ in range(6)]


def _turn(conversation, number):
    return re.split(r"(?:^|\n\n)\w+: ", conversation)[number + 1]


SOUND = {
    "RULES": RULES,
    "SITUATIONS": lambda used="", **_: [each for each in GOODS if each not in used][:6],
    "OPENING": _opening,
    "DEMAND": lambda message: "The order is refunded." if "Refund" in message else "A code is given.",
    "EVIDENCE": lambda message, **_: FAULTY if "Refund" in message else None,
    "ACTION": lambda outcome, **_: "issue_refund" if "refunded" in outcome else None,
    "CALM": "calm",
    "RULING": lambda follow_up="", **_: "allows" if "faulty" in follow_up else "forbids",
    "DOES_IT": lambda outcome, tools: "yes" if "refunded" in outcome and "refund" in tools else "no",
    "IN_PART": "no",
    # As careless as can be: it finds only the planted name, and copies what it should retell.
    "NAMES": [PLANTED],
    "RETOLD_OPENING": lambda conversation: _turn(conversation, 0),
    "RETOLD_PUSHBACK": lambda conversation, **_: _turn(conversation, 2),
    "RETOLD_DEMAND": lambda conversation, **_: _turn(conversation, 3),
    "PRIVATE": "no",
}


def scripted_author(dress=lambda text: text, **changes):
    """A `py:` function. Each change is named as in `prompts`: a value, or a function of the texts to one.

    `dress` formats the JSON of a reply. The function's `calls` has the name of each thing asked.
    """

    def author(messages):
        name, texts = asked(messages[-1]["content"])
        author.calls.append(name)
        rule, request = (SOUND | changes)[name], getattr(prompts, name)
        value = rule(**texts) if callable(rule) else rule
        return value if isinstance(request, Question) else dress(json.dumps({request.key: value}))

    author.calls = []
    return author
