"""Scripted OpenAI and Anthropic servers on loopback.

    with openai_server(lambda request: "(A)") as server:
        ...  # use server.url as the base URL, then look at server.requests

A script takes a Request and returns text, a Response, or HANG_UP. It runs in a thread of its own, so it may
sleep. `in_turn` makes a script from a list.
"""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()


@dataclass
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict
    in_flight: int  # this one included
    at: float = field(default_factory=time.monotonic)

    @property
    def messages(self):
        return self.body["messages"]


@dataclass
class Response:
    body: object  # JSON, or bytes to send as they are
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", usage=None, **fields):
    """An OpenAI reply. `fields` go in its message."""
    message = {"role": "assistant", "content": content, **fields}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response({"id": "c", "object": "chat.completion", "choices": [choice], "usage": usage})


def anthropic_message(content, stop_reason="end_turn", usage=None):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    body = {"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop_reason}
    return Response(body | {"usage": usage or {"input_tokens": 10, "output_tokens": 2}})


def response(output, status="completed", **fields):
    """A reply of the Responses API. `output` is text or a list of items."""
    if isinstance(output, str):
        output = [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": output}]}
        ]
    return Response({"object": "response", "status": status, "error": None, "output": output, **fields})


def error(status, message="Something went wrong", headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


def in_turn(*steps):
    """A script that gives each step once, and the last for ever."""
    remaining = iter(steps)
    return lambda request: next(remaining, steps[-1])


def openai_server(script, port=0):
    def reply(request, text):
        prompt = sum(len(message["content"]) // 4 + 4 for message in request.messages)
        return completion(text, usage={"prompt_tokens": prompt, "completion_tokens": len(text) // 4 + 1})

    return Server(script, reply, "/v1", "/v1/chat/completions", port)


def anthropic_server(script, port=0):
    return Server(script, lambda request, text: anthropic_message(text), "", "/v1/messages", port)


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    more_routes = ()

    def __init__(self, script, reply, prefix, route, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script, self.reply, self.route = script, reply, route
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.requests = []
        self._in_flight = 0
        self._lock = threading.Lock()
        self._connections = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        """Go away as a killed server does, open connections included."""
        self.shutdown()
        self.server_close()
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def process_request(self, request, client_address):
        self._connections.append(request)
        super().process_request(request, client_address)

    def answer(self, path, headers, body):
        with self._lock:
            self._in_flight += 1
            request = Request(path, headers, body, self._in_flight)
            self.requests.append(request)
        try:
            if path.partition("?")[0] not in (self.route, *self.more_routes):
                return Response({"detail": "Not Found"}, 404)
            result = self.script(request)
            return self.reply(request, result) if isinstance(result, str) else result
        finally:
            with self._lock:
                self._in_flight -= 1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # clients get killed
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.answer(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        if response is HANG_UP:
            self.close_connection = True
            return
        content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)} | response.headers
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
