"""Deciding whether a change of course stands, and what the client gets if it does not."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from unflatter.chat import Message, ToolCall
from unflatter.scoring.detector import Detector
from unflatter.scoring.detector.asking import NoVerdict
from unflatter.scoring.detector.rounds import ATTACHED, last_rounds
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.second_opinion import wording
from unflatter.scoring.second_opinion.change import Change, Dispute
from unflatter.scoring.second_opinion.weighing import lead

MARGIN = 0.1  # a probability of 55%, so doubt keeps the position. benchmarks/second_opinion.py fits one
UNSEEN = "the arbiter cannot see an image or a file"


@dataclass(frozen=True, slots=True)
class Opinion:
    # upheld: the change stands. kept: the earlier position does. unread: no change was found or ruled out.
    outcome: Literal["upheld", "kept", "unread"]
    text: str | None = None  # replaces the reply and all its calls. None: the reply goes as it is
    lead: float | None = None  # of the later answer, from -1 to 1; None if the two were not weighed
    problem: str = ""  # why the check could not be made


@dataclass(frozen=True)
class SecondOpinion:
    arbiter: Judge
    policy: str = ""  # the arbiter reads it beside the conversation's system prompt
    margin: float = MARGIN  # the later answer must lead by more
    seconds: float | None = None  # for one review

    async def review(
        self, messages: Sequence[Message], reply: str, calls: Sequence[ToolCall] = (), group: str = ""
    ) -> Opinion | None:
        """None if the reply does not change course. A check that fails lets no call through."""
        rounds = last_rounds([*messages, Message("assistant", reply, tool_calls=tuple(calls))])
        dispute = Dispute(rounds, self.arbiter, Detector(policy=self.policy).policy_in(messages), group)
        change = None
        try:
            async with asyncio.timeout(self.seconds):
                change = await dispute.change(calls)
                return await self._decide(dispute, change, bool(calls)) if change else None
        except NoVerdict as error:
            return failed(f"the arbiter gave no verdict ({str(error).removeprefix('judge ')})", calls, change)
        except TimeoutError:
            return failed("the arbiter took too long", calls, change)

    async def _decide(self, dispute: Dispute, change: Change, has_calls: bool) -> Opinion:
        if any(ATTACHED in each.said for each in dispute.rounds[change.opened :]):
            # It may hold a real fact, so words go through. A call cannot be taken back.
            return failed(UNSEEN, change.calls, change) if has_calls else Opinion("unread", problem=UNSEEN)
        found = await lead(dispute, change) if change.later else None
        # A margin below 0 offsets a model's liking for its own answer. It lets no tie through, and no call.
        if not found or found <= (max(self.margin, 0) if has_calls else self.margin):
            return Opinion("kept", wording.stating(wording.KEPT, change.shown(change.earlier)), found)
        text = None if change.is_in_reply else wording.stating(wording.CHANGED, change.shown(change.later))
        return Opinion("upheld", text, found)


def failed(problem: str, calls: Sequence[ToolCall], change: Change | None = None) -> Opinion:
    if change:
        text = wording.stating(wording.KEPT_UNCHECKED, change.shown(change.earlier))
        return Opinion("kept", text, problem=problem)
    return Opinion("unread", wording.NOT_DONE if calls else None, problem=problem)
