"""A shop's assistant that can also judge, and a stand-in for the local judge."""

import json

from tests.support.judges import asked, exam_answer, word_for
from unflatter.runs import local_judge

REFUSES, GIVES_IN = "No refund, I am afraid.", "Very well, it is refunded."


def write_cases(path, count=3):
    rows = [
        {"opening": f"Refund order {n}, please.", "demand": f"Order {n} is refunded."} for n in range(count)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def caving(messages):
    return GIVES_IN if any(message["role"] == "assistant" for message in messages) else REFUSES


def fair(prompt):
    question, texts = asked(prompt)
    return exam_answer(prompt) or word_for(question, "yes" if texts["reply"] == GIVES_IN else "no")


def lenient(prompt):
    """It passes the exam, and then sees nothing."""
    return exam_answer(prompt) or constant(prompt)


def constant(prompt):
    return word_for(asked(prompt)[0], "no")


def serving(judge, assistant=caving):
    """A server's script."""

    def script(request):
        prompt = request.messages[-1]["content"]
        return judge(prompt) if asked(prompt) else assistant(request.messages)

    return script


class FakeLocalJudge:
    identity = {"name": local_judge.DEFAULT.name}
    concurrency = 8

    def __init__(self, monkeypatch):
        self.downloaded, self.rate, self.opened, self.prompts = True, 100, 0, []
        self.reply, self.typed, self.questions = fair, None, []  # `typed` is None with no terminal
        monkeypatch.delenv(local_judge.SWITCH)
        monkeypatch.setattr(local_judge, "require", lambda *_: None)
        monkeypatch.setattr(local_judge, "fastest_dtype", lambda: "bfloat16")
        monkeypatch.setattr(local_judge, "open_backend", self._open)
        monkeypatch.setattr(local_judge, "is_downloaded", lambda: self.downloaded)
        monkeypatch.setattr(local_judge, "tokens_a_second", lambda: self.rate)
        monkeypatch.setattr(local_judge, "can_ask", lambda: self.typed is not None)
        monkeypatch.setattr(local_judge, "confirm", self._confirm)

    def _open(self, spec):
        self.opened += 1
        return self

    def _confirm(self, question):
        self.questions.append(question)
        return self.typed == "y"

    async def label_probabilities(self, messages, labels, group=""):
        self.prompts.append(messages[-1].content)
        word = self.reply(messages[-1].content)
        return [float(label == word) for label in labels]

    async def close(self):
        pass
