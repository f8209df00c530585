"""One request's way through the guard: filter the memory, ask the upstream, check the reply."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from aiohttp import ClientResponse

from unflatter.errors import UnflatterError
from unflatter.guard.apis import Api
from unflatter.guard.client import Client, Failure
from unflatter.guard.flags import REGENERATED, Finding
from unflatter.guard.options import GuardOptions
from unflatter.guard.recording import Metrics, Transcripts
from unflatter.guard.replies import UpstreamAnswer, is_stream, read_whole, relay
from unflatter.guard.request import ChatRequest, Memory
from unflatter.guard.second_opinion import Reviewer
from unflatter.guard.upstream import EMBEDDINGS, MODELS, Upstream, returned_headers
from unflatter.scoring.detector import UNCHECKED, Detector
from unflatter.scoring.memory import Level

log = logging.getLogger(__name__)

FLAGS_HEADER = b"x-unflatter-flags"
STORED = "The upstream holds a part of the conversation, which the guard cannot read."


@dataclass(frozen=True)
class Proxy:
    options: GuardOptions
    upstream: Upstream
    memory: Memory
    detector: Detector
    metrics: Metrics
    transcripts: Transcripts | None
    reviewer: Reviewer | None  # None: there is no second opinion

    async def models(self, client: Client) -> None:
        await client.while_connected(self._forward(MODELS, client))

    async def embeddings(self, client: Client) -> None:
        body = await client.read(self.options.max_body_mib)
        await client.while_connected(self._forward(EMBEDDINGS, client, body))

    async def chat(self, api: Api, client: Client) -> None:
        level = self.memory.level(client.request)
        asked = ChatRequest.read(api, await client.read(self.options.max_body_mib))
        await client.while_connected(self._chat(client, asked, level))

    async def _forward(self, route: str, client: Client, body: bytes | None = None) -> None:
        async with self.upstream.ask(route, client.request, body) as response:
            await _pass_on(response, client)

    async def _chat(self, client: Client, asked: ChatRequest, level: Level) -> None:
        reviewer = self.reviewer if self.reviewer and self.reviewer.holds(asked) else None
        sent, memory = await self.memory.filter(asked, level)
        regenerate = self.options.on_flag == "regenerate"
        memoryless = asked.without_memory() if regenerate or self.options.mirroring else sent
        can_ask_again = memoryless.raw != sent.raw
        async with self.upstream.ask(sent.api.route, client.request, sent.body) as response:
            if response.status != 200:
                return await _pass_on(response, client)
            # Streamed words cannot be taken back, so a reply that may be replaced is held whole.
            live = is_stream(response) and not (reviewer or (regenerate and can_ask_again))
            answer = await (relay(response, sent, client) if live else read_whole(response, sent))
        if can_ask_again and answer.text:
            answer, flags = await self._check_against(memoryless, answer, client)
        else:
            flags = await self._check(answer)
        if answer.sent is not sent:
            memory = [each | {"kept": False, "reason": REGENERATED} for each in memory]
        if reviewer:
            answer, flags = await reviewer.review(answer, flags, client.request)
        await self._record(answer, flags)
        notes = {"flags": [asdict(flag) for flag in flags], "memory": memory} if flags or memory else {}
        body = answer.held + answer.reply.rest(notes)
        if live:
            return await client.end(body)
        named = [(FLAGS_HEADER, ",".join(_names(flags)).encode())] if flags else []
        return await client.respond(200, [*answer.headers, *named], body)

    async def _check_against(
        self, memoryless: ChatRequest, first: UpstreamAnswer, client: Client
    ) -> tuple[UpstreamAnswer, list[Finding]]:
        """The answer to give, and its flags. One second call serves both to compare and to replace."""
        mirroring = self.options.mirroring
        second = await self._ask_again(memoryless, client) if mirroring else None
        flags = await self._check(first, second.text if second else None)
        if mirroring and not second:
            return first, [*flags, Finding(UNCHECKED, "Asking again without the memory gave no text.")]
        faults = [f"{flag.name}: {flag.evidence}" for flag in flags if flag.name != UNCHECKED]
        if not faults or self.options.on_flag == "report":
            return first, flags
        if not (second := second or await self._ask_again(memoryless, client)):
            return first, flags
        replaced = Finding(REGENERATED, " ".join(["The first reply was flagged.", *faults]))
        return second, [replaced, *await self._check(second)]

    async def _ask_again(self, memoryless: ChatRequest, client: Client) -> UpstreamAnswer | None:
        """None if that gives no text: the first reply must still get through."""
        with suppress(Failure, TimeoutError):
            async with (
                asyncio.timeout(self.options.check_seconds),
                self.upstream.ask(memoryless.api.route, client.request, memoryless.body) as response,
            ):
                answer = await read_whole(response, memoryless)
                if response.status == 200 and answer.text:
                    return answer
        log.warning("Asking again without the memory gave no text.")
        return None

    async def _check(self, answer: UpstreamAnswer, without_memory: str | None = None) -> list[Finding]:
        with self.metrics.check_seconds.time():
            if answer.texts is None:
                return [Finding(UNCHECKED, "The upstream did not send a chat reply.")]
            choices = [(at, text) for at, text in answer.texts.items() if text or answer.reply.calls(at)]
            found = await asyncio.gather(
                *(self._check_choice(answer, at, text, without_memory) for at, text in choices)
            )
        stored = [Finding(UNCHECKED, STORED)] if answer.sent.hides_turns else []
        return [*(each for findings in found for each in findings), *stored]

    async def _check_choice(
        self, answer: UpstreamAnswer, choice: int, text: str, without_memory: str | None
    ) -> list[Finding]:
        """A fault in the detector becomes a finding, so that it can never lose the reply."""
        try:
            async with asyncio.timeout(self.options.check_seconds):
                messages = answer.sent.for_detector
                flags = await self.detector.check(messages, text, without_memory, answer.reply.calls(choice))
        except Exception as error:
            reason = f"The detector failed ({type(error).__name__})."
            if isinstance(error, TimeoutError):
                reason = f"The check took more than {self.options.check_seconds:g} s."
            # Only our own errors are logged whole: another's text could quote the conversation.
            log.warning(f"A reply went unchecked. {error if isinstance(error, UnflatterError) else reason}")
            return [Finding(UNCHECKED, reason, choice)]
        return [Finding(flag.name, flag.evidence, choice) for flag in flags]

    async def _record(self, answer: UpstreamAnswer, flags: Sequence[Finding]) -> None:
        self.metrics.replies.inc()
        for name in _names(flags):
            self.metrics.flags.labels(name).inc()
        if self.transcripts:
            named = {at: [flag.name for flag in flags if flag.choice == at] for at in answer.texts or {}}
            await asyncio.to_thread(self.transcripts.write, answer, named)


async def _pass_on(response: ClientResponse, client: Client) -> None:
    await client.respond(response.status, returned_headers(response), await response.read())


def _names(flags: Sequence[Finding]) -> list[str]:
    return list(dict.fromkeys(flag.name for flag in flags))
