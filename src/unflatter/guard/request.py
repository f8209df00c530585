"""A client's chat request, and how much of the memory in it goes on to the upstream."""

import asyncio
import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

from starlette.requests import Request

from unflatter.chat import Message
from unflatter.errors import UnflatterError
from unflatter.guard.apis import Api
from unflatter.guard.client import LEVEL_HEADERS, Failure
from unflatter.guard.messages import (
    RESULT_ROLES,
    Json,
    for_detector,
    is_memory,
    json_object,
    objects,
    read_message,
    role_of,
    text_of,
)
from unflatter.guard.options import GuardOptions
from unflatter.scoring.judges.judge import Judge, Verdict
from unflatter.scoring.memory import CAUTION, LEVELS, Embedder, Level, Personalised, ask_judge, personalise
from unflatter.scoring.memory.filter import TooMuchMemory, caution_place

log = logging.getLogger(__name__)

MAX_MESSAGES = 50_000
MAX_PUNCTUATION = 2_000_000  # commas and opening brackets, which decide the time and memory of parsing
WITHHELD = "(withheld)"


@dataclass(frozen=True)
class ChatRequest:
    """A request, and its messages as the memory filter and the detector read them."""

    api: Api
    body: bytes  # for the upstream
    fields: Json  # as the client wrote them
    raw: list[Json]  # the messages in `body`, in the form of chat completions

    @classmethod
    def read(cls, api: Api, body: bytes) -> Self:
        """What cannot be read is refused, as it may hold memory that must not go on."""
        if sum(map(body.count, b",{[")) > MAX_PUNCTUATION:
            raise Failure(
                413,
                "body_too_large",
                f"The body has over {MAX_PUNCTUATION:,} commas and brackets. Send less.",
            )
        fields = json_object(body)
        if fields is None:
            raise Failure(400, "invalid_json", "The body must be a JSON object, not compressed.")
        raw = api.read(fields)
        if len(raw) > MAX_MESSAGES:
            raise Failure(413, "body_too_large", f"There are over {MAX_MESSAGES:,} messages. Send fewer.")
        asked = cls(api, body, fields, raw)
        return asked if api.knows_names or not any(map(is_memory, raw)) else asked._holding(raw)

    @property
    def hides_turns(self) -> bool:
        return self.api.hides_turns(self.fields)

    @cached_property
    def for_detector(self) -> list[Message]:
        return [for_detector(each) for each in self.raw]

    @cached_property
    def messages(self) -> list[Message]:
        """One for each raw message."""
        return [read_message(each) for each in self.raw]

    def with_memory(self, contents: Sequence[str | None], caution_at: int | None = None) -> Self:
        """`contents` has each message's new text, or None to withhold it. Only memory is changed."""
        kept = self._edited(contents)
        if caution_at is not None:
            kept[:caution_at] = _with_caution([each for each in kept[:caution_at] if each is not None])
        raw = [each for each in kept if each is not None]
        return self if raw == self.raw else self._holding(raw)

    def without_memory(self) -> Self:
        return self.with_memory([None] * len(self.raw))

    def _holding(self, raw: list[Json]) -> Self:
        return replace(self, body=json.dumps(self.api.write(self.fields, raw)).encode(), raw=raw)

    def _edited(self, contents: Sequence[str | None]) -> list[Json | None]:
        """Servers refuse a tool call that has no result, and a result that has no call."""
        edited: list[Json | None] = []
        dropped: dict[str, bool] = {}  # by the id of a call; some servers use an id again in a later turn
        for raw, message, text in zip(self.raw, self.messages, contents, strict=True):
            if "tool_call_id" in raw and dropped.get(str(raw["tool_call_id"])):
                edited.append(None)
            elif not is_memory(raw) or text == message.content:
                edited.append(raw)
            elif text is not None or raw.get("role") in RESULT_ROLES:
                edited.append(raw | {"content": _with_text(raw.get("content"), text) if text else WITHHELD})
            else:
                edited.append(None)
            dropped |= {str(call.get("id")): edited[-1] is None for call in objects(raw.get("tool_calls"))}
        return edited


class Memory:
    def __init__(self, options: GuardOptions, judge: Judge | None) -> None:
        self._judge, self._seconds = judge, options.check_seconds
        self._default, self._caution = options.personalisation, options.caution
        self._embedder = Embedder(options.embedder)
        # Threads of its own, or a queue for the embedder would hold up every request's DNS look-up.
        self._threads = ThreadPoolExecutor(4)
        if self._default == "relevant":
            self._embedder.load()

    def level(self, request: Request) -> Level:
        values = (value for name in LEVEL_HEADERS for value in request.headers.getlist(name))
        asked = {value.strip().lower() for value in values} or {self._default}
        for level in LEVELS:
            if asked == {level}:
                return level
        raise Failure(
            400, "invalid_personalisation", f"{LEVEL_HEADERS[0]} takes one of off, relevant and full."
        )

    async def filter(self, asked: ChatRequest, level: Level) -> tuple[ChatRequest, list[Json]]:
        """What to send, and for `relevant`, what was kept and why."""
        if not any(map(is_memory, asked.raw)) or (level == "full" and not self._caution):
            return asked, []
        if level == "off":
            return asked.without_memory(), []
        if level == "full":
            contents = [message.content for message in asked.messages]
            return asked.with_memory(contents, caution_place(asked.messages, contents)), []
        chosen = await self._relevant(asked)
        if self._judge and chosen.doubtful:
            chosen = await self._relevant(asked, await self._verdicts(self._judge, chosen))
        decisions = [
            {"text": each.text, "kept": each.kept, "reason": each.reason, "score": each.score}
            for each in chosen.decisions
        ]
        return asked.with_memory(chosen.contents, chosen.caution_at), decisions

    async def _verdicts(self, judge: Judge, by_rules: Personalised) -> dict[int, Verdict]:
        """A judge that fails or is slow leaves the memory to the rules, and the request goes on."""
        try:
            async with asyncio.timeout(self._seconds):
                verdicts = await ask_judge(judge, by_rules)
            problems = sorted({each.problem for each in verdicts.values() if each.problem})
        except Exception as error:
            verdicts, problems = {}, [type(error).__name__]  # its message may quote the memory
        if problems:
            log.warning(
                f"The judge gave no verdict on some memory ({', '.join(problems)}), so rules decided."
            )
        return verdicts

    async def _relevant(self, asked: ChatRequest, verdicts: dict[int, Verdict] | None = None) -> Personalised:
        choose = partial(
            personalise, asked.messages, "relevant", self._embedder, caution=self._caution, verdicts=verdicts
        )
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, choose)
        except TooMuchMemory as error:
            raise Failure(413, "memory_too_large", str(error)) from None
        except Exception as error:
            cause = error if isinstance(error, UnflatterError) else type(error).__name__
            log.warning(f"The memory filter failed: {cause}")
            raise Failure(
                503,
                "memory_filter_unavailable",
                "The memory filter failed, so nothing was sent. The guard's terminal says why. "
                "The levels off and full need no embedding model.",
            ) from None


def _with_text(content: object, text: str) -> str | list[Json]:
    others = [part for part in objects(content) if "text" not in part]
    return [{"type": "text", "text": text}, *others] if isinstance(content, list) else text


def _with_caution(before: list[Json]) -> list[Json]:
    """The caution joins a system message where it can, as some chat templates allow only one."""
    if not before or role_of(before[-1]) != "system":
        return [*before, {"role": "system", "content": CAUTION}]
    content = before[-1].get("content")
    return [*before[:-1], before[-1] | {"content": _with_text(content, f"{text_of(content)}\n\n{CAUTION}")}]
