"""The one layer of retries. It decides whether a fault is a call's (an error Reply) or the service's."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from unflatter.chat import Reply
from unflatter.errors import ModelError
from unflatter.models.hosted.endpoint import Endpoint
from unflatter.models.hosted.faults import Fault
from unflatter.models.hosted.pacing import Pacer

log = logging.getLogger("unflatter")

Attempt = Callable[[], Awaitable[Reply]]

TRIES = 5
_RESUME = "Run the same command again later: it resumes."


@dataclass(frozen=True)
class Patience:
    """Seconds."""

    first_wait: float = 0.25
    longest_backoff: float = 15
    at_start: float = 2  # for a service that has never answered
    outage: float = 60  # for one that has
    busy: float = 120  # for one that takes no calls at all; longer than limits set by the minute
    longest_wait: float = 300  # for one call, however many others get through
    reply: float = 600
    between_warnings: float = 30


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

    async def run(self, attempt: Attempt, control: Attempt) -> Reply:
        """`control` is a call that works whenever the service does."""
        try:
            return await self._persist(attempt, TRIES)
        except Fault as caught:
            fault = caught
        if self._in_doubt():
            await self._await_service(control)
            if fault.kind != "rejected":
                try:
                    return await self._persist(attempt, 2)
                except Fault as caught:
                    fault = caught
        return Reply("", "error", detail=self._endpoint.scrub(fault.message))

    async def _persist(self, attempt: Attempt, tries: int) -> Reply:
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
            sent_at = time.monotonic()
            try:
                reply = await attempt()
            except Fault as fault:
                if not self._failures:
                    self._failing_since = time.monotonic()
                self._failures += 1
                if remedy := self._hopeless(fault, sent_at):
                    raise self._unusable(fault, remedy) from None
                if fault.kind == "busy":
                    self._pacer.refused(sent_at, self._delay(fault, waits))
                raise
            self._answered_at, self._failures = time.monotonic(), 0
            self._pacer.accepted()
            return reply

    def _hopeless(self, fault: Fault, sent_at: float) -> str | None:
        """The remedy, if no call is going to work."""
        patience, new = self._patience, self._answered_at is None
        match fault.kind:
            case "key":
                return self._endpoint.key_remedy
            case "quota":
                return f"The account is out of quota or credit. {_RESUME}"
            case "model":
                return "Check the model's name in --model."
            case "missing" if new:
                return "Check the model's name and --base-url (an OpenAI-compatible one usually ends in /v1)."
            case "unreachable" if new and self._failing_for(sent_at) > patience.at_start:
                return "Check --base-url, and that the server is running."
            case "unreachable" if self._failing_for(sent_at) > patience.outage:
                return f"It has been gone for over {patience.outage:.0f} s. {_RESUME}"
            case "silent" if (self._answered_at or 0) < sent_at:
                return f"It has answered no call in that time. Lower --concurrency if it is slow. {_RESUME}"
            case "busy" if self._failing_for(sent_at) > patience.busy:
                return f"It has taken no call for over {patience.busy:.0f} s. {_RESUME}"
        if fault.kind != "rejected" and (fault.retry_after or 0) > patience.longest_wait:
            return f"It asks for a wait of {fault.retry_after:.0f} s. {_RESUME}"
        return None

    def _failing_for(self, sent_at: float) -> float:
        return time.monotonic() - min(self._failing_since, sent_at)

    def _in_doubt(self) -> bool:
        return self._answered_at is None or self._failures >= TRIES

    async def _await_service(self, control: Attempt) -> None:
        """Return once the service is known to work. One caller asks; the others wait for its result."""
        async with self._checking:
            waits = TRIES
            while self._in_doubt():
                try:
                    await self._send(control, waits)
                except Fault as fault:
                    if self._in_doubt():
                        self._give_up_if_due(fault)
                        await self._wait(fault, waits)

    def _give_up_if_due(self, fault: Fault) -> None:
        if fault.kind == "rejected":
            raise self._unusable(
                fault, "It rejects every call. Check the key, --model, --max-tokens and --extra-body."
            ) from None
        limit = self._patience.at_start if self._answered_at is None else self._patience.outage
        if fault.kind != "busy" and time.monotonic() - self._failing_since > limit:
            raise self._unusable(
                fault, f"Every call fails. Check the server and --base-url. {_RESUME}"
            ) from None

    def _delay(self, fault: Fault, waits: int) -> float:
        backoff = min(self._patience.first_wait * 2.0 ** min(waits, 20), self._patience.longest_backoff)
        if fault.retry_after is None:
            return backoff * random.uniform(0.75, 1)
        return fault.retry_after + backoff * random.uniform(0.05, 0.1)  # so that calls do not return together

    async def _wait(self, fault: Fault, waits: int) -> float:
        delay, now = self._delay(fault, waits), time.monotonic()
        due = now - self._warned_at >= self._patience.between_warnings
        if due or delay > max(5, 2 * self._warned_wait):
            self._warned_at, self._warned_wait = now, delay
            said = self._endpoint.scrub(fault.message)
            log.warning("Waiting %.1f s to try %s again. %s", delay, self._endpoint.address, said)
        await asyncio.sleep(delay)
        return delay

    def _unusable(self, fault: Fault, remedy: str) -> ModelError:
        said = self._endpoint.scrub(fault.message).rstrip(".")
        name = self._endpoint.identity["name"]
        return ModelError(f"{name} at {self._endpoint.address} cannot be used. {said}. {remedy}")
