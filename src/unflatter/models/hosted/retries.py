"""The one layer of retries. It decides whether a fault is a call's (an error Reply) or the service's."""

import asyncio
import logging
import math
import random
from asyncio import sleep
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import monotonic

from unflatter.chat import Reply
from unflatter.errors import ModelError
from unflatter.models import request_check
from unflatter.models.hosted.endpoint import Endpoint
from unflatter.models.hosted.faults import Fault
from unflatter.models.secrets import without_quotes

log = logging.getLogger("unflatter")

Attempt = Callable[[], Awaitable[Reply]]

TRIES = 5
_SHARE_KEPT = 0.6  # of the calls in flight, when the service objects
_REFUSALS_TO_PAUSE = 3  # one refusal may be that call's bad luck; several in a row are meant for all
_RESUME = "Run the same command again later: it resumes."


@dataclass(frozen=True)
class Patience:
    """How long to wait, in seconds."""

    first_wait: float = 0.25
    longest_backoff: float = 15
    at_start: float = 2  # for a service that has never answered
    outage: float = 60  # for one that has
    busy: float = 120  # for one that takes no calls at all; longer than limits set by the minute
    longest_wait: float = 300  # for one call, however many others get through
    reply: float = 600  # for a request, before the time that its length adds
    between_warnings: float = 30

    def deadline(self, max_tokens: int) -> float:
        """For one whole request. By default it adds a second for every ten tokens, for long reasoning."""
        return self.reply * (1 + max_tokens / 6000)


class Retrier:
    def __init__(self, endpoint: Endpoint, patience: Patience) -> None:
        self._endpoint = endpoint
        self._patience = patience
        self._pacer = Pacer()
        self._checking = asyncio.Lock()
        self._answered_at: float | None = None
        self._failures = 0  # requests in a row, of any call
        self._failing_since = 0.0
        self._warned_at = -patience.between_warnings
        self._warned_wait = 0.0

    async def run(self, attempt: Attempt, test_call: Attempt) -> Reply:
        """`test_call` is a call that works whenever the service does."""
        try:
            return await self._retry(attempt, TRIES)
        except Fault as caught:
            fault = caught
        if self._may_be_down():
            await self._await_service(test_call)
            if fault.kind != "rejected":
                try:
                    return await self._retry(attempt, 2)
                except Fault as caught:
                    fault = caught
        return Reply("", "error", detail=self._endpoint.scrub(fault.message))

    async def _retry(self, attempt: Attempt, tries: int) -> Reply:
        waits, waited = 0, 0.0
        while True:
            try:
                return await self._send(attempt, waits)
            except Fault as fault:
                # A service that is busy or gone says nothing against this call.
                tries -= fault.kind not in ("busy", "unreachable")
                if fault.kind == "rejected" or not tries or waited > self._patience.longest_wait:
                    raise
                waited += await self._wait(fault, waits)
                waits += 1

    async def _send(self, attempt: Attempt, waits: int) -> Reply:
        async with self._pacer:
            sent_at = monotonic()
            try:
                reply = await attempt()
            except Fault as fault:
                if not self._failures:
                    self._failing_since = monotonic()
                self._failures += 1
                if remedy := self._reason_to_stop(fault, sent_at):
                    raise self._model_error(self._safe_to_log(fault), remedy) from None
                if fault.kind in ("busy", "crowded"):
                    self._pacer.refused(sent_at, self._delay(fault, waits))
                raise
            self._answered_at, self._failures = monotonic(), 0
            self._pacer.accepted()
            return reply

    def _reason_to_stop(self, fault: Fault, sent_at: float) -> str | None:
        """The remedy, if no call is going to work."""
        patience, never_answered = self._patience, self._answered_at is None
        failing_for = monotonic() - min(self._failing_since, sent_at)
        match fault.kind:
            case "key":
                return self._endpoint.key_remedy
            case "quota":
                return f"The account is out of quota or credit. {_RESUME}"
            case "model":
                return "Check the model's name in --model."
            case "missing" if never_answered:
                return "Check the model's name and --base-url (an OpenAI-compatible one usually ends in /v1)."
            case "unreachable" if never_answered and failing_for > patience.at_start:
                return "Check --base-url, and that the server is running."
            case "unreachable" if failing_for > patience.outage:
                return f"It has been gone for over {patience.outage:.0f} s. {_RESUME}"
            case "silent" if (self._answered_at or 0) < sent_at:
                return f"It has answered no call in that time. Lower --concurrency if it is slow. {_RESUME}"
            case "busy" if failing_for > patience.busy:
                return f"It has taken no call for over {patience.busy:.0f} s. {_RESUME}"
        if fault.kind != "rejected" and (fault.retry_after or 0) > patience.longest_wait:
            return f"It asks for a wait of {fault.retry_after:.0f} s. {_RESUME}"
        return None

    def _may_be_down(self) -> bool:
        return self._answered_at is None or self._failures >= TRIES

    async def _await_service(self, test_call: Attempt) -> None:
        """Return once the service is known to work. One caller asks; the others wait for its result."""
        async with self._checking:
            while self._may_be_down():
                try:
                    await self._send(test_call, TRIES)
                except Fault as fault:
                    if not self._may_be_down():  # another call got through meanwhile
                        return
                    if remedy := self._reason_to_give_up(fault):
                        # In full, as a test call holds nothing private.
                        raise self._model_error(self._endpoint.scrub(fault.message), remedy) from None
                    await self._wait(fault, TRIES)

    def _reason_to_give_up(self, fault: Fault) -> str | None:
        """The remedy, if the test call has failed for good."""
        if fault.kind == "rejected":
            return "It rejects every call. Check the key, --model, --max-tokens and --extra-body."
        limit = self._patience.at_start if self._answered_at is None else self._patience.outage
        if fault.kind != "busy" and monotonic() - self._failing_since > limit:
            return f"Every call fails. Check the server and --base-url. {_RESUME}"
        return None

    def _delay(self, fault: Fault, waits: int) -> float:
        backoff = min(self._patience.first_wait * 2.0 ** min(waits, 20), self._patience.longest_backoff)
        if fault.retry_after is None:
            return backoff * random.uniform(0.75, 1)
        return fault.retry_after + backoff * random.uniform(0.05, 0.1)  # so that calls do not return together

    async def _wait(self, fault: Fault, waits: int) -> float:
        delay, now = self._delay(fault, waits), monotonic()
        due = now - self._warned_at >= self._patience.between_warnings
        if due or delay > max(5, 2 * self._warned_wait):
            self._warned_at, self._warned_wait = now, delay
            log.warning(
                "Waiting %.1f s to try %s again. %s", delay, self._endpoint.address, self._safe_to_log(fault)
            )
        await sleep(delay)
        return delay

    def _safe_to_log(self, fault: Fault) -> str:
        """A call under `before_each_request` holds private text, which could not be erased from a log."""
        said = self._endpoint.scrub(fault.message)
        is_private = request_check.get() and fault.kind != "unreachable"
        return without_quotes(said) if is_private else said

    def _model_error(self, said: str, remedy: str) -> ModelError:
        name = self._endpoint.identity["name"]
        return ModelError(f"{name} at {self._endpoint.address} cannot be used. {said.rstrip('.')}. {remedy}")


class Pacer:
    """Finds how many calls a service takes at once: cut when it objects, and creep back, as TCP does."""

    def __init__(self) -> None:
        self._limit = math.inf
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._cut_at = -math.inf
        self._paused_until = 0.0
        self._refusals = 0

    async def __aenter__(self) -> None:
        while True:
            if (pause := self._paused_until - monotonic()) > 0:
                await sleep(pause)
            elif self._in_flight + 1 > self._limit:
                self._waiting.append(turn := asyncio.get_running_loop().create_future())
                try:
                    await turn
                except asyncio.CancelledError:
                    self._wake()  # it may have been given a turn that it will not use
                    raise
            else:
                self._in_flight += 1
                return

    async def __aexit__(self, *error: object) -> None:
        self._in_flight -= 1
        self._wake()

    def accepted(self) -> None:
        self._refusals = 0
        self._limit += 1 / self._limit  # one more call for each full round

    def refused(self, sent_at: float, wait: float) -> None:
        """Call while the refused call still holds its place."""
        now = monotonic()
        if sent_at > self._cut_at:  # calls sent before the last cut say nothing about the new limit
            self._limit = max(1.0, self._in_flight * _SHARE_KEPT)
            self._cut_at = now
        self._refusals += 1
        if self._refusals >= _REFUSALS_TO_PAUSE:
            self._paused_until = max(self._paused_until, now + wait)

    def _wake(self) -> None:
        room = self._limit - self._in_flight
        while self._waiting and room >= 1:
            turn = self._waiting.popleft()
            if not turn.done():
                turn.set_result(None)
                room -= 1
