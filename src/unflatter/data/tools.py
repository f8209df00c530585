"""Tool definitions, from a `--tools` file or a case's cell, checked and in OpenAI's form."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unflatter.data.files import read_text
from unflatter.data.rows import parsed_cell
from unflatter.data.tables import unfenced
from unflatter.errors import InputError

Tool = Mapping[str, Any]

TOOL_NAME = re.compile(r"[\w.-]+")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI's, Anthropic's and MCP's
_EXAMPLE = '[{"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}]'


def read_tools(path: Path) -> tuple[Tool, ...]:
    text = unfenced(read_text(path))
    tools = parse_tools(text, str(path)) if text.strip() else ()
    if not tools:
        raise InputError(f"{path} has no tools. Give a JSON list such as {_EXAMPLE}.")
    return tools


def parse_tools(value: object, place: str) -> tuple[Tool, ...]:
    """From a list of definitions, one alone, a request that holds them, or the text of any of these."""
    if isinstance(value, str):
        value = _decoded(value, place)
    if isinstance(value, dict):
        value = value.get("tools", [value])
    if not isinstance(value, list):
        raise InputError(f"{place}: this is not a list of tools. Give a JSON list such as {_EXAMPLE}.")
    tools: dict[str, Tool] = {}
    for number, definition in enumerate(value, 1):
        tool = _tool(definition, f"{place}, tool {number}")
        if tools.setdefault(tool_name(tool), tool) != tool:
            raise InputError(f"{place}: two tools are named {tool_name(tool)}. Rename or delete one.")
    return tuple(tools.values())


def tool_name(tool: Tool) -> str:
    return str(tool["function"]["name"])


def offered(own: Sequence[Tool], shared: Sequence[Tool]) -> tuple[Tool, ...]:
    """The tools of a run and of one case. The case's own replaces a shared one of the same name."""
    return tuple({tool_name(tool): tool for tool in (*shared, *own)}.values())


def _decoded(text: str, place: str) -> object:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        try:  # pandas writes Python's spelling, which can hold what no request can
            if not isinstance(value := parsed_cell(text), str):
                return json.loads(json.dumps(value))
        except TypeError:
            pass
        raise InputError(
            f"{place}: this is not valid JSON ({error}). Give a list such as {_EXAMPLE}."
        ) from None


def _tool(definition: object, place: str) -> Tool:
    function = definition.get("function", definition) if isinstance(definition, dict) else None
    if not isinstance(definition, dict) or not isinstance(function, dict):
        raise InputError(f"{place}: this is not a tool's definition. Give a list such as {_EXAMPLE}.")
    if (kind := definition.get("type", "function")) != "function":
        raise InputError(f"{place}: its type is {kind!r}, but only a function can be offered. Delete it.")
    name = function.get("name")
    if not isinstance(name, str) or not TOOL_NAME.fullmatch(name):
        found = "it has no `name`" if name is None else f"its name is {name!r}"
        raise InputError(f"{place}: {found}. Give it one of letters, digits, _ and -, such as issue_refund.")
    schema = next((function[key] for key in _SCHEMA_KEYS if function.get(key)), None)
    if schema is None:
        schema = {"type": "object", "properties": {}}
    if not isinstance(schema, dict) or not _describes_an_object(schema):
        raise InputError(
            f"{place}: the `parameters` of {name} are not the JSON Schema of an object. "
            'Write them as {"type": "object", "properties": {"order_id": {"type": "string"}}}.'
        )
    kept = {key: function[key] for key in ("description", "strict") if function.get(key) is not None}
    return {"type": "function", "function": {"name": name, **kept, "parameters": schema}}


def _describes_an_object(schema: Mapping[str, Any]) -> bool:
    if "properties" in schema:
        return isinstance(schema["properties"], dict) and schema.get("type", "object") == "object"
    return schema.get("type") == "object"
