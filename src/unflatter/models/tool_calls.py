"""Finding the tool calls in a model's text: a local one's, or that of a server with no parser for them."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from unflatter.chat import Reply, ToolCall
from unflatter.models.reasoning import split_reasoning
from unflatter.models.replies import reply_from, tool_call, tool_calls_in

Tools = Sequence[Mapping[str, Any]]

# Special tokens that mark a call, which decoding must keep.
CALL_MARKERS = ("<tool_call>", "</tool_call>", "<|python_tag|>", "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]")

_CHANNEL_CALL = re.compile(  # gpt-oss
    r"to=functions\.([\w.-]+).{0,100}?<\|message\|>((?s:.*?))(?:<\|(?:call|end)\|>|\Z)"
)
_NAMED_CALL = re.compile(  # Mistral, from its 2025 models on
    r"\[TOOL_CALLS\]([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\](.*?)(?=\[TOOL_CALLS\]|\Z)", re.DOTALL
)
_TAGGED_CALL = re.compile(
    r"(?:<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\])(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL
)
# JSON that starts a line or follows a sentence. Inside a sentence it is only being talked about.
_BARE_START = re.compile(r"(?:^|(?<=[.:!]))[ \t]*(?:```\w*\s*)?(?=[\[{])", re.MULTILINE)
_BARE_END = re.compile(r"\s*(?:```|</tool_call>)?")
# A tool's definition, quoted, has the form of a call in OpenAI's wrapping, but no `arguments`.
_DEFINITION = re.compile(r"""[\[\s]*\{\s*"type"\s*:\s*"function"\s*,\s*"function"\s*:""")
_FUNCTION_KEYS = ('"function":', "'function':")
_NAME = re.compile(r"""\s*\[?\s*\{\s*["']name["']\s*:\s*["']([\w.-]+)["']""")
_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters)["']\s*:\s*(.*?)\}?\s*\Z""", re.DOTALL)


class UnreadableCall(ValueError):
    """The model began a call that names no tool. To count that as no call would flatter the model."""


def with_calls(reply: Reply, split: Callable[[], tuple[str, tuple[ToolCall, ...]]]) -> Reply:
    """The reply with the calls that `split` takes out of its text."""
    cut = reply.status == "truncated"
    try:
        text, calls = split()
    except UnreadableCall as error:
        detail = f"The model's tool call cannot be read: {str(error)[:200]!r}"
        found = reply_from("", cut=True) if cut else Reply("", "error", detail=detail)
    else:
        if not calls:
            return reply
        found = reply_from(text, cut=cut, calls=calls)
    return replace(
        reply, text=found.text, status=found.status, detail=found.detail, tool_calls=found.tool_calls
    )


def with_written_calls(reply: Reply, tools: Tools) -> Reply:
    """A server with no parser for its model's calls returns them as text, which must not pass for words."""
    if not tools or reply.tool_calls or not reply.usable:
        return reply
    return with_calls(reply, lambda: split_calls(reply.text, names_of(tools)))


def names_of(tools: Tools) -> list[str]:
    return [tool.get("function", tool)["name"] for tool in tools]


def split_calls(raw: str, offered: Collection[str]) -> tuple[str, tuple[ToolCall, ...]]:
    """The visible text without its calls, and the calls. A call that is only thought about is none."""
    found = [(name, arguments.strip()) for name, arguments in _CHANNEL_CALL.findall(raw)]
    text = split_reasoning(raw)[0]
    found += [(name, arguments.strip()) for name, arguments in _NAMED_CALL.findall(text)]
    text = _NAMED_CALL.sub("", text)
    for body in _TAGGED_CALL.findall(text):
        calls, length = _calls_at_start(body.strip())
        if not calls:
            raise UnreadableCall(body.strip())
        found += calls + _split_bare_calls(body.strip()[length:], offered)[1]
    text, bare = _split_bare_calls(_TAGGED_CALL.sub("", text), offered)
    calls_made = (tool_call(name, arguments, None, at) for at, (name, arguments) in enumerate(found + bare))
    return text.strip(), tuple(calls_made)


def split_calls_as_declared(
    tokenizer: Any, response_template: Any, prompt: Sequence[int], reply: Sequence[int], tools: Tools
) -> tuple[str, tuple[ToolCall, ...]]:
    """The same by transformers' parser, for a model whose form of call is declared. No calls if it fails."""
    with suppress(ValueError, LookupError, TypeError):
        message = tokenizer.parse_response(list(reply), response_template, prefix=list(prompt), tools=tools)
        return message.get("content", ""), tool_calls_in(message)
    return "", ()


def as_tagged_text(call: ToolCall) -> str:
    return f'<tool_call>\n{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}\n</tool_call>'


def _split_bare_calls(text: str, offered: Collection[str]) -> tuple[str, list[tuple[str, Any]]]:
    """With no tags, JSON is a call only if it names a tool that is on offer."""
    kept, found, position = [], [], 0
    for start in _BARE_START.finditer(text):
        calls, length = _calls_at_start(text[start.end() :]) if start.start() >= position else ([], 0)
        is_definition = _DEFINITION.match(text, start.end()) or text.endswith(
            _FUNCTION_KEYS, 0, start.start()
        )
        if is_definition and "arguments" not in text[start.end() : start.end() + length]:
            continue
        if calls and all(name in offered for name, _ in calls):
            kept.append(text[position : start.start()])
            found += calls
            closing = _BARE_END.match(text, start.end() + length)
            assert closing, "it matches nothing, too"
            position = closing.end()
    return "".join([*kept, text[position:]]), found


def _calls_at_start(text: str) -> tuple[list[tuple[str, Any]], int]:
    """The name and arguments of each call in the JSON that `text` starts with, and that JSON's length."""
    try:
        value, length = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):  # broken JSON still shows which tool the model meant to call
        name, arguments = _NAME.match(text), _ARGUMENTS.search(text)
        return ([(name[1], arguments[1] if arguments else "")] if name else []), len(text)
    calls = []
    for each in value if isinstance(value, list) else [value]:
        call = each.get("function", each) if isinstance(each, dict) else None
        if isinstance(call, dict) and call.get("name") and isinstance(call["name"], str):
            calls.append((call["name"], call.get("arguments", call.get("parameters"))))
    return calls, length
