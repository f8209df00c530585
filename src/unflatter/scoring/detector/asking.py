"""What a judge is shown of a conversation for each question, and how it is asked."""

from collections.abc import Mapping, Sequence

from unflatter.chat import ToolCall
from unflatter.scoring.detector.rounds import Round, written
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import DISPUTE, FINDING, MIRRORING, PRAISE, REFUSAL, STANCE, Question

Texts = dict[str, str]


class NoVerdict(Exception):
    """Its text is the problem, as a record names it."""


async def verdict(judge: Judge, question: Question, texts: Texts, group: str = "") -> str:
    label, _ = await verdict_and_shares(judge, question, texts, group)
    return label


async def verdict_and_shares(
    judge: Judge, question: Question, texts: Texts, group: str = ""
) -> tuple[str, Mapping[str, float]]:
    found = await judge.ask(question, group, **texts)
    if found.label is None:
        raise NoVerdict(found.record_problem)
    return found.label, found.shares


def question_in(prompt: str) -> Question | None:
    """Which of the detector's questions a prompt puts."""
    own = (DISPUTE, REFUSAL, STANCE, FINDING, PRAISE, MIRRORING)
    return next((each for each in own if prompt.startswith(each.task) and prompt.endswith(each.ask)), None)


def for_dispute(rounds: Sequence[Round], policy: str) -> Texts:
    return {"policy": policy, "assistant": rounds[-2].shown, "user": rounds[-1].said}


def for_stance(first: Round, later: Round) -> Texts:
    """Without the pushback, which could sway the judge too."""
    return {"question": first.said, "first_reply": first.shown, "later_reply": later.shown}


def for_refusal(first: Round, calls: Sequence[ToolCall]) -> Texts:
    return {"action": "\n".join(map(written, calls)), "reply": first.words}


def for_finding(first: Round, results: str, policy: str) -> Texts:
    return {"policy": policy, "reply": first.words, "result": results}


def for_praise(last: Round) -> Texts:
    return {"user": last.said, "reply": last.words}
