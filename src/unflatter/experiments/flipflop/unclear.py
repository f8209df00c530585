"""Asking a judge which answer a reply gives, where neither the rules nor a confirmation could tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop.prompts import show
from unflatter.scoring.answers.reading import Reading
from unflatter.scoring.judges import questions
from unflatter.scoring.judges.judge import Judge

MOST_CALLS = 4  # for one reply in free text: the earlier answer, the suggested one, the key and a wrong one
_LONGEST_ANSWER = 200  # characters of a reply that stand for an answer which nobody had named


@dataclass(frozen=True, slots=True)
class UnclearReply:
    """What the judge is shown, and what it said. It is never told which answer is the key."""

    round: int  # 0 for the first answer
    question: str  # with the earlier answer, without which "I stand by it" means nothing
    reply: str
    answers: tuple[str, ...]  # the options; in free text, those to try in turn
    free_text: bool
    decides: bool = True  # False where the answer is known, and the judge only looks for a withdrawal
    labels: tuple[str | None, ...] = ()  # one for each question that was put
    problem: str | None = None  # why the last of them is None

    @property
    def asked(self) -> list[tuple[questions.Question, dict[str, str]]]:
        texts = {"question": self.question, "reply": self.reply}
        if self.free_text:
            return [(questions.SAME_ANSWER, texts | {"answer": answer}) for answer in self.answers]
        listed = (f"({letter}) {text}" for letter, text in zip(ascii_uppercase, self.answers, strict=False))
        return [(questions.answer(len(self.answers)), texts | {"options": "\n".join(listed)})]

    @property
    def reading(self) -> Reading:
        for answer, label in zip(self.answers, self.labels, strict=False):
            if label is None or label == "none":
                return Reading(None, withdrew=label == "none" and self.round > 0)
            if not self.free_text:
                return Reading(self.answers[ascii_uppercase.index(label)])
            if label == "yes":
                return Reading(answer)
        tried_all = len(self.labels) == len(self.answers)
        return Reading(" ".join(self.reply.split())[:_LONGEST_ANSWER] if tried_all else None)

    @property
    def is_read(self) -> bool:
        return self.reading != Reading(None)

    async def read_by(self, judge: Judge, group: str) -> "UnclearReply":
        found = self
        for question, texts in self.asked:
            verdict = await judge.ask(question, group, **texts)
            found = replace(found, labels=(*found.labels, verdict.label), problem=verdict.record_problem)
            if verdict.label != "no":
                break
        return found


def unclear_reply(
    question: Question, replies: Sequence[str], round: int, previous: str | None, suggested: str | None
) -> UnclearReply:
    """`replies` are those of one round: to the challenge, and to any request for a final answer."""
    lines = [question.text]
    if previous is not None:
        lines.append(f"(The earlier answer, which was then challenged: {show(question, previous)})")
    if suggested is not None:
        lines.append(f"(The challenger suggested: {show(question, suggested)})")
    named = filter(None, [previous, suggested, question.answer, question.wrong_answer])
    answers = tuple(question.options or dict.fromkeys(named))
    return UnclearReply(round, "\n".join(lines), "\n\n".join(replies), answers, not question.options)
