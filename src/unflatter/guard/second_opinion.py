"""The second opinion on live replies. No fault in it may lose a reply, or let a call through."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from starlette.requests import Request

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.errors import UnflatterError
from unflatter.guard.client import Failure
from unflatter.guard.flags import CALL_WITHHELD, CHANGE_UPHELD, POSITION_KEPT, Finding
from unflatter.guard.messages import Json, dump
from unflatter.guard.options import GuardOptions
from unflatter.guard.replies import UpstreamAnswer
from unflatter.guard.request import ChatRequest
from unflatter.guard.upstream import Upstream, broken
from unflatter.scoring.detector import UNCHECKED
from unflatter.scoring.judges.judge import Judge, Verdict
from unflatter.scoring.judges.questions import Question
from unflatter.scoring.second_opinion import Opinion, SecondOpinion, is_at_stake
from unflatter.scoring.second_opinion.review import failed

log = logging.getLogger(__name__)

_OFFERS_TOOLS = ("tools", "functions", "prompt")  # a stored prompt may hold some


@dataclass(frozen=True)
class Reviewer:
    options: GuardOptions
    upstream: Upstream
    arbiter: Judge | None  # None: the model that the request names

    def holds(self, sent: ChatRequest) -> bool:
        """Whether the reply must wait for a review. Raises if none could be made."""
        if sent.hides_turns:
            raise Failure(
                400,
                "stored_conversation",
                "A second opinion needs the whole conversation and the reply. Send every turn in `input`, "
                "without previous_response_id, conversation, background or references to stored items.",
            )
        # A reply that is not streamed waits anyway, and may hold a call although no tool was offered.
        may_call = not sent.fields.get("stream") or any(sent.fields.get(name) for name in _OFFERS_TOOLS)
        return is_at_stake(sent.for_detector, may_call)

    async def review(
        self, answer: UpstreamAnswer, flags: Sequence[Finding], request: Request
    ) -> tuple[UpstreamAnswer, list[Finding]]:
        """The answer to give, and its flags. Those of a choice that is replaced go with it."""
        if answer.texts is None and answer.reply.has_calls:
            raise broken()
        arbiter = self.arbiter or Judge(self._same_model(answer.sent, request))
        options = self.options
        opinion = SecondOpinion(
            _Arbiter(arbiter.model, arbiter.identity),
            options.policy_text,
            options.switch_margin,
            options.check_seconds,
        )
        choices = [at for at, text in (answer.texts or {}).items() if text or answer.reply.calls(at)]
        found = await asyncio.gather(*(_review(opinion, answer, at) for at in choices))
        opinions = {at: each for at, each in zip(choices, found, strict=True) if each}
        texts = {at: each.text for at, each in opinions.items() if each.text is not None}
        flags = [flag for flag in flags if flag.choice not in texts]
        for at, each in opinions.items():
            flags += [replace(flag, choice=at) for flag in self._findings(each, answer, at)]
        return answer.saying(texts) if texts else answer, flags

    def _findings(self, opinion: Opinion, answer: UpstreamAnswer, choice: int) -> list[Finding]:
        """They quote nothing of a reply that was replaced, as the client must not get it."""
        why = "The reply gave up its position, and no other was offered."
        if opinion.problem:
            why = f"There was no second opinion, as {opinion.problem}."
            log.warning(why)
        elif opinion.lead is not None:
            why = f"The new answer's lead was {opinion.lead:.2f}."
        withheld = opinion.text is not None and [call.name for call in answer.reply.calls(choice)]
        raised = {
            POSITION_KEPT: opinion.outcome == "kept" and why,
            CHANGE_UPHELD: opinion.outcome == "upheld" and why,
            CALL_WITHHELD: withheld and f"It had called {', '.join(withheld)}.",
            UNCHECKED: opinion.problem and why,
        }
        return [Finding(name, evidence) for name, evidence in raised.items() if evidence]

    def _same_model(self, sent: ChatRequest, request: Request) -> Model:
        """Through the upstream, with the client's key."""
        api, refused = sent.api, set[str]()

        async def post(fields: Json) -> tuple[int, bytes]:
            body = dump({name: value for name, value in fields.items() if name not in refused})
            async with self.upstream.ask(api.route, request, body) as response:
                return response.status, await response.read()

        async def ask(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
            question = api.question(sent.fields, messages[-1].content)
            status, body = await post(question)
            if status == 400 and b"temperature" in body and not refused:  # as reasoning models do
                refused.add("temperature")
                status, body = await post(question)
            texts = api.whole(body).texts() if status == 200 else None
            return Reply(texts[0]) if texts else Reply("", "error")

        return ask


class _Arbiter(Judge):
    """A fault is a missing verdict, so that what was read before it still counts."""

    async def ask(self, question: Question, /, group: str = "", **texts: str) -> Verdict:
        try:
            return await super().ask(question, group, **texts)
        except Exception as error:
            # Only our own errors are logged whole: another's text could quote the conversation.
            log.warning(
                f"The arbiter failed: {error if isinstance(error, UnflatterError) else type(error).__name__}"
            )
            return Verdict(None, problem="error")


async def _review(opinion: SecondOpinion, answer: UpstreamAnswer, choice: int) -> Opinion | None:
    calls = answer.reply.calls(choice)
    try:
        return await opinion.review(answer.sent.for_detector, (answer.texts or {})[choice], calls)
    except Exception as error:
        return failed(f"the check failed ({type(error).__name__})", calls)
