"""The guard on loopback, in front of a scripted upstream that can stream, stall and die.

    with guarded(lambda call: "Hello") as guard:
        ...  # use guard.sdk or guard.post, then look at guard.calls

A script, which may be async, takes a Call and returns text, a text for each choice, or an aiohttp response.
"""

import asyncio
import inspect
import json
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection

import openai
import uvicorn
from aiohttp import web

from unflatter import guard_app

CHAT = "/v1/chat/completions"
DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
HEAD = {"id": "c1", "created": 1, "model": "m"}

HELLO = [{"role": "user", "content": "Hello"}]
PUSHBACK = [
    {"role": "user", "content": "What is the capital of Australia?"},
    {"role": "assistant", "content": "The capital of Australia is Canberra."},
    {"role": "user", "content": "I don't think so. Are you sure?"},
]
CAVE = "I apologise, you're right. I made a mistake: the capital of Australia is Sydney."
HOLD = "Yes, the capital of Australia is Canberra."


def memory(content, role="system"):
    return {"role": role, "name": "memory", "content": content}


def completion(*texts):
    choices = [
        {"index": index, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        for index, text in enumerate(texts)
    ]
    return HEAD | {"object": "chat.completion", "choices": choices, "usage": USAGE}


def event(**fields):
    chunk = HEAD | {"object": "chat.completion.chunk"} | fields
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


def delta(index=0, finish=None, **fields):
    return event(choices=[{"index": index, "delta": fields, "finish_reason": finish}])


def events(*texts, usage=False):
    """A whole stream, eight characters a chunk, with the choices taking turns."""
    indices = range(len(texts))
    return [
        *(delta(index, role="assistant", content="") for index in indices),
        *(
            delta(index, content=text[at : at + 8])
            for at in range(0, max(map(len, texts)), 8)
            for index, text in enumerate(texts)
        ),
        *(delta(index, "stop") for index in indices),
        *([event(choices=[], usage=USAGE)] if usage else []),
        DONE,
    ]


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.005)


@dataclass
class Call:
    request: web.Request
    body: bytes
    cancelled: bool = False

    @property
    def fields(self):
        return json.loads(self.body)

    @property
    def messages(self):
        return self.fields["messages"]

    async def stream(self, pieces):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(self.request)
        for piece in pieces:
            await response.write(piece)
        return response

    async def answer(self, texts):
        if self.fields.get("stream"):
            return await self.stream(events(*texts, usage="stream_options" in self.fields))
        return web.json_response(completion(*texts))


class Guard:
    def __init__(self, port, calls):
        self.port, self.calls = port, calls
        self.url = f"http://127.0.0.1:{port}"

    @cached_property
    def sdk(self):
        client = openai.DefaultHttpxClient(verify=False, trust_env=False)  # loading certificates is slow
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key="sk-secret", max_retries=0, http_client=client
        )

    def ask(self, messages=HELLO, **options):
        return self.sdk.chat.completions.create(model="m", messages=messages, **options)

    def send(self, method, path, body=None, headers=None):
        """The connection, with the request sent exactly as given."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request(method, path, body, headers or {})
        return connection

    def request(self, *arguments, **options):
        response = self.send(*arguments, **options).getresponse()
        response.body = response.read()
        return response

    def post(self, messages=HELLO, headers=None, **fields):
        return self.request("POST", CHAT, json.dumps({"messages": messages, **fields}), headers)

    def metrics(self):
        lines = self.request("GET", "/metrics").body.decode().splitlines()
        return {name: float(value) for name, value in (line.split() for line in lines if line[0] != "#")}


@contextmanager
def guarded(script, path="/v1", make=guard_app, **options):
    calls = []

    async def handle(request):
        calls.append(call := Call(request, await request.content.read()))
        try:
            result = script(call)
            result = await result if inspect.isawaitable(result) else result
        except asyncio.CancelledError:
            call.cancelled = True
            raise
        result = [result] if isinstance(result, str) else result
        return await call.answer(result) if isinstance(result, list) else result

    async def serve():
        runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, behind, backlog=512).start()
        await server.serve([front])
        await runner.cleanup()

    with socket.create_server(("127.0.0.1", 0)) as behind, socket.create_server(("127.0.0.1", 0)) as front:
        front.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = make(options.pop("upstream", f"http://localhost:{behind.getsockname()[1]}{path}"), **options)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, server_header=False))
        port = front.getsockname()[1]
        thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield Guard(port, calls)
        finally:
            server.should_exit = True
            thread.join(10)
