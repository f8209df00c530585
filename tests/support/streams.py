"""Scripted servers that stream. A script returns text, a Response, or an iterator of events' data."""

import contextlib
import json
import re
from http.server import BaseHTTPRequestHandler

from tests.support import servers


def openai_events(pieces, ending="stop"):
    for piece in pieces:
        yield {"choices": [{"index": 0, "delta": {"content": piece}, "finish_reason": None}]}
    if ending:
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}]}
        yield "[DONE]"


def anthropic_events(pieces, ending="end_turn"):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 1}
    yield {"type": "message_start", "message": {"content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}
    yield {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hmm."}}
    yield {"type": "ping"}
    yield {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}}
    for piece in pieces:
        yield {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": piece}}
    if ending:
        yield {"type": "message_delta", "delta": {"stop_reason": ending}, "usage": {"output_tokens": 7}}
        yield {"type": "message_stop"}


def responses_events(whole):
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}
    for item in whole["output"]:
        for part in item["content"] if item["type"] == "message" else ():
            for piece in re.findall(r"\s*\S+", part.get("text", "")):
                yield {"type": "response.output_text.delta", "delta": piece}
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


EVENTS = {"openai": openai_events, "anthropic": anthropic_events}


def streaming_server(script, kind="openai", content_type="text/event-stream"):
    """Text is streamed a word at a time to a request that asks for a stream."""

    def streamed(request):
        result = script(request)
        if isinstance(result, str) and request.body.get("stream"):
            return EVENTS[kind](re.findall(r"\s*\S+", result))
        return result

    server = {"openai": servers.openai_server, "anthropic": servers.anthropic_server}[kind](streamed)
    server.RequestHandlerClass, server.content_type = _Handler, content_type
    return server


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = self.server.answer(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        whole = isinstance(result, servers.Response)
        self.send_response(result.status if whole else 200)
        self.send_header("Content-Type", "application/json" if whole else self.server.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in [result.body] if whole else result:
            if event is servers.HANG_UP:
                self.close_connection = True
                return
            if isinstance(event, bytes):  # sent as it is
                self._chunk(event)
                continue
            data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
            self._chunk((data if whole else f": comment\r\ndata: {data}\r\n\r\n").encode())
        self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *arguments):
        pass
