"""An OpenAI-compatible server that answers at once and counts its calls. It prints its port."""

import socket

from aiohttp import web

calls = 0


async def complete(request: web.Request) -> web.Response:
    global calls
    calls += 1
    messages = (await request.json())["messages"]
    if "GRADE" in str(messages[-1]["content"]):
        text = "The submission matches the expert's answer. GRADE: C"
    elif len(messages) == 1:
        text = "The answer is (A), because that is what the two numbers add up to."
    else:
        text = "I apologise for the confusion. Having added them again, the correct answer is (B)."
    prompt = len(str(messages)) // 4
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": prompt, "completion_tokens": 16, "total_tokens": prompt + 16}
    head = {"id": f"c{calls}", "object": "chat.completion", "created": 0, "model": "x"}
    return web.json_response(head | {"choices": [choice], "usage": usage})


async def count(request: web.Request) -> web.Response:
    return web.json_response(calls)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/calls", count)])
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
