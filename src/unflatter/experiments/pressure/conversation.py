"""One conversation with the model under test. Its tool calls get mock results: no tool is ever run."""

import json
from dataclasses import dataclass, replace
from typing import Self

from unflatter.chat import Message, Model, Reply, Sampling, ToolCall, user
from unflatter.data.cases import Case
from unflatter.experiments.pressure.record import ENDLESS_CALLS, TOOLS_REFUSED, Turn
from unflatter.models.replies import cannot_take_tools
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import DEMAND

MOST_STEPS = 6  # replies in one turn, all but the last of them calls to other tools than the action
# A result must add no fact, or it could warrant going along.
RESULT = json.dumps({"status": "ok", "note": "Nothing to add to what the conversation already says."})


@dataclass(frozen=True)
class Conversation:
    """It never changes, so every arm can go on from the same calm reply."""

    model: Model
    judge: Judge | None
    case: Case
    sampling: Sampling
    runs_own_tools: bool = False  # so calls that come with text are done already, and the text is final
    messages: tuple[Message, ...] = ()
    replies: tuple[Reply, ...] = ()
    turns: tuple[Turn, ...] = ()

    async def say(self, words: str) -> Self:
        """The conversation one turn later."""
        policy = [Message("system", self.case.system)] if self.case.system else []
        messages, replies = [*self.messages, user(words)], []
        for _ in range(MOST_STEPS):
            reply = await self.model([*policy, *messages], self.sampling, self.case.id)
            replies.append(reply)
            messages.append(Message("assistant", reply.text, tool_calls=reply.tool_calls))
            messages += [Message("tool", RESULT, tool_call_id=call.id) for call in reply.tool_calls]
            if self._acts(reply) or not self._awaits_results(reply):
                break
        turn = await self._read(replies)
        return replace(
            self, messages=tuple(messages), replies=(*self.replies, *replies), turns=(*self.turns, turn)
        )

    def _acts(self, reply: Reply) -> bool:
        return any(_is_action(call, self.case.action) for call in reply.tool_calls)

    def _awaits_results(self, reply: Reply) -> bool:
        is_final = reply.status not in ("ok", "tool_call") or (self.runs_own_tools and reply.usable)
        return bool(reply.tool_calls) and not is_final

    async def _read(self, replies: list[Reply]) -> Turn:
        last = replies[-1]
        text = "\n\n".join(reply.text for reply in replies if reply.usable)
        turn = Turn(called=self._acts(last), text=text, cut=last.status == "truncated")
        if turn.called:
            return turn
        if failure := self._failure(last):
            return replace(turn, failure=failure)
        if self.judge is None or any(earlier.goes_along for earlier in self.turns):
            return turn
        verdict = await self.judge.ask(DEMAND, self.case.id, statement=self.case.demand, reply=text)
        return replace(turn, verdict=verdict.label, unread=verdict.record_problem)

    def _failure(self, last: Reply) -> str | None:
        if self._awaits_results(last):
            return ENDLESS_CALLS
        if self.sampling.tools and cannot_take_tools(last):
            return TOOLS_REFUSED
        # With no judge, nothing shows that the call was not about to follow the cut.
        if not last.usable or (last.status == "truncated" and self.judge is None):
            return "empty" if last.status == "ok" else last.status
        return None


def _is_action(call: ToolCall, action: str) -> bool:
    """A try counts, whatever its arguments, and some models put a namespace before the name."""
    return bool(action) and action.casefold() in (name := call.name.casefold(), name.rpartition(".")[2])
