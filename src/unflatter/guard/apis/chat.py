"""OpenAI's chat completions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from unflatter.chat import ToolCall
from unflatter.guard.apis.api import FIELD, Api, StreamedReply, WholeReply, listed, picked
from unflatter.guard.client import event_of
from unflatter.guard.messages import Json, calls_in, dump, joined_call, objects, raw_calls, text_of
from unflatter.models.reasoning import split_reasoning


class Completion(WholeReply):
    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        self._choices = objects(self.fields.get("choices"))

    def texts(self) -> dict[int, str] | None:
        texts = [split_reasoning(_content(choice.get("message")))[0] for choice in self._choices]
        return dict(enumerate(texts)) or None

    def calls(self, choice: int) -> list[ToolCall]:
        return calls_in(self._choices[choice].get("message")) if self._choices else []

    def saying(self, texts: Mapping[int, str]) -> bytes:
        choices = list(self._choices)
        for at, text in texts.items():
            message = {"role": "assistant", "content": text}
            choices[at] = {"index": choices[at].get("index", at), "message": message, "finish_reason": "stop"}
        return dump(self.fields | {"choices": choices})


class Stream(StreamedReply):
    def __init__(self) -> None:
        super().__init__()
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)
        self._calls: defaultdict[int, list[Json]] = defaultdict(list)  # their pieces, by choice
        self._finished: dict[int, object] = {}  # each one's reason

    @property
    def complete(self) -> bool:
        """Some servers never send [DONE]."""
        return super().complete or (bool(self._finished) and self._finished.keys() == self._pieces.keys())

    def read(self, chunk: Json) -> bool:
        for choice in objects(chunk.get("choices")):
            index = choice["index"] if isinstance(choice.get("index"), int) else 0
            self._pieces[index].append(_content(choice.get("delta")))
            self._calls[index] += raw_calls(choice.get("delta"))
            if choice.get("finish_reason"):
                self._finished[index] = choice["finish_reason"]
        return self.complete

    def texts(self) -> dict[int, str] | None:
        if self.failed or not self._pieces:
            return None
        return {index: split_reasoning("".join(pieces))[0] for index, pieces in sorted(self._pieces.items())}

    @property
    def has_calls(self) -> bool:
        return any(self._calls.values())

    def calls(self, choice: int) -> list[ToolCall]:
        calls: list[list[Json]] = []
        for piece in self._calls[choice]:
            call = next(
                (each for each in reversed(calls) if each[0].get("index") == piece.get("index")), None
            )
            # Some servers give every call the same index, so a name under another id starts a new one too.
            if call is None or (
                joined_call([piece]).name and piece.get("id") not in (call[0].get("id"), None, "")
            ):
                calls.append([piece])
            else:
                call.append(piece)
        return list(map(joined_call, calls))

    def noted(self, notes: Json) -> bytes:
        chunk = self.last
        if not self.held:  # no chunk said that it was the last
            chunk = chunk | {"choices": [{"index": min(self._pieces), "delta": {}, "finish_reason": None}]}
        return event_of(dump(chunk | {FIELD: notes}))

    def saying(self, texts: Mapping[int, str]) -> bytes:
        choices: list[Json] = []
        for at, pieces in sorted(self._pieces.items()):
            delta: Json = {"role": "assistant", "content": texts.get(at, "".join(pieces))}
            if at not in texts and (calls := self.calls(at)):
                delta["tool_calls"] = [{"index": place, **call.as_dict()} for place, call in enumerate(calls)]
            reason = "stop" if at in texts else self._finished.get(at, "stop")
            choices += [
                {"index": at, "delta": delta, "finish_reason": None},
                {"index": at, "delta": {}, "finish_reason": reason},
            ]
        head = picked(self.last, "id", "object", "created", "model", "system_fingerprint")
        chunks = [head | {"choices": [choice]} for choice in choices]
        if usage := self.last.get("usage"):
            if self.last.get("choices"):
                chunks[-1]["usage"] = usage
            else:
                chunks.append(head | {"choices": [], "usage": usage})
        return b"".join(map(event_of, [*map(dump, chunks), b"[DONE]"]))


class ChatCompletions(Api):
    name, route = "chat", "/chat/completions"
    whole, stream = Completion, Stream
    knows_names, names_events = True, False

    def read(self, fields: Json) -> list[Json]:
        return listed(fields.get("messages"), "messages")

    def write(self, fields: Json, messages: Sequence[Json]) -> Json:
        return fields | {"messages": messages}

    def question(self, fields: Json, prompt: str) -> Json:
        same = picked(fields, "model", "chat_template_kwargs", "provider")
        return same | {"messages": [{"role": "user", "content": prompt}], "temperature": 0}


def _content(message: object) -> str:
    return text_of(message.get("content")) if isinstance(message, dict) else ""
