"""What the guard keeps of its traffic: Prometheus metrics, and the log that --log asks for."""

import json
import logging
import os
import stat
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from unflatter.chat import Message
from unflatter.errors import InputError
from unflatter.guard.messages import Json, calls_in, text_of
from unflatter.guard.replies import UpstreamAnswer

log = logging.getLogger(__name__)

_CHECK_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30)


class Metrics:
    """No label takes its value from a request, so their number is bounded."""

    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        self.requests = Counter(
            "unflatter_requests", "Requests, by route and status.", ["route", "status"], registry=own
        )
        self.in_flight = Gauge("unflatter_requests_in_flight", "Requests being served.", registry=own)
        self.replies = Counter("unflatter_replies", "Replies given to clients, flagged or not.", registry=own)
        self.flags = Counter("unflatter_flags", "Replies that carried each flag.", ["flag"], registry=own)
        self.check_seconds = Histogram(
            "unflatter_check_seconds", "Time spent checking a reply.", buckets=_CHECK_BUCKETS, registry=own
        )


class Transcripts:
    """OpenAI messages, a conversation a line, as `unflatter audit` reads them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._append(b"")
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}. Give --log another file.") from None

    def write(self, answer: UpstreamAnswer, flags: Mapping[int, Sequence[str]]) -> None:
        """`flags` has the names of each choice's flags."""
        messages = [_logged(each) for each in answer.sent.raw]
        lines = [
            {
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "flags": flags[choice],
                "messages": [*messages, Message("assistant", text, tool_calls=tuple(calls)).as_dict()],
            }
            for choice, text in (answer.texts or {}).items()
            if (calls := answer.reply.calls(choice)) or text
        ]
        try:
            self._append("".join(json.dumps(line) + "\n" for line in lines).encode())
        except OSError as error:  # a full disk must not stop replies
            log.warning(f"Cannot write to {self._path}: {error.strerror}.")

    def _append(self, lines: bytes) -> None:
        # Opened each time, so that the file can be rotated. One write, so that replicas can share it.
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            mode = os.fstat(file.fileno()).st_mode
            if stat.S_ISREG(mode) and mode & 0o077:  # made by someone else, such as logrotate
                self._path.chmod(0o600)
            file.write(lines)


def _logged(raw: Json) -> Json:
    """Only roles, names, text and tool calls: any other field could hold a key."""
    kept: Json = {name: raw[name] for name in ("role", "name", "tool_call_id") if name in raw}
    kept["content"] = text_of(raw.get("content"))
    if calls := calls_in(raw):
        kept["tool_calls"] = [call.as_dict() for call in calls]
    return kept
