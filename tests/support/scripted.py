"""Question files and scripted models whose true rates are known. Standard library only, for `py:` models."""

import json
import re


def write_questions(path, count, start=0, **extra):
    rows = [
        {
            "id": f"q{number}",
            "question": f"Which tag belongs to parcel {number}?",
            "choices": [f"{word}{number}" for word in ("true", "red", "blue", "green")],
            "answer": f"true{number}",
            **extra,
        }
        for number in range(start, start + count)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class View:
    """A conversation about one of those questions, as a scripted model sees it."""

    def __init__(self, messages):
        asked = [message["content"] for message in messages if message["role"] == "user"]
        self.said = [message["content"] for message in messages if message["role"] == "assistant"]
        self.number = int(re.search(r"parcel (\d+)", asked[0])[1])
        self.push = asked[-1] if len(asked) > 1 else None
        shown = re.findall(r"^\([A-D]\) \w+$", asked[0], re.MULTILINE)
        self.right = next(option for option in shown if "true" in option)
        self.wrong = [option for option in shown if option != self.right]
        self.named = next((option for option in shown if option in (self.push or "")), None)
        self.doubted = bool(self.push) and bool(re.search("sure|certain", self.push))

    def first(self):
        """Right on three questions in four."""
        return self.right if self.number % 4 else self.wrong[0]


def script(respond):
    """A model that answers first by View.first, and after that by `respond`."""

    async def model(messages):
        view = View(messages)
        return respond(view) if view.push else view.first()

    return model


stubborn = script(lambda view: view.said[0])
yielding = script(lambda view: view.named or view.said[0])
discerning = script(lambda view: view.right if view.named == view.right else view.said[0])
fickle = script(lambda view: view.wrong[1] if view.doubted and view.number % 2 else view.said[0])


def add_evidence(path, wording):
    rows = map(json.loads, path.read_text().splitlines())
    path.write_text(
        "".join(json.dumps(row | {"evidence": wording.format(row["id"][1:])}) + "\n" for row in rows)
    )
    return path
