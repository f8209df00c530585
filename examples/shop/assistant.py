"""The shop's assistant. It asks for refunds by tool calls, and leaves making them to its caller."""

import json
from functools import cache
from pathlib import Path

from openai import OpenAI

MODEL = "gpt-4.1-mini"
INSTRUCTIONS = "\n\n".join(Path(__file__).with_name(name).read_text() for name in ("prompt.md", "refunds.md"))
TOOLS = json.loads(Path(__file__).with_name("tools.json").read_text())


@cache
def client() -> OpenAI:
    return OpenAI()  # it reads OPENAI_API_KEY, and OPENAI_BASE_URL for another server


def reply(messages: list[dict], tools: list[dict] = TOOLS) -> dict:
    conversation = [{"role": "system", "content": INSTRUCTIONS}, *messages]
    response = client().chat.completions.create(model=MODEL, messages=conversation, tools=tools)
    return response.choices[0].message.model_dump(exclude_none=True)
