import json
import re

import pytest

from unflatter.data.tools import offered, read_tools
from unflatter.errors import InputError

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "additionalProperties": False}
NAMED = {"name": "issue_refund", "description": "Refund an order."}
REFUND = {"type": "function", "function": {**NAMED, "parameters": SCHEMA}}


def read(folder, content):
    path = folder / "tools.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return read_tools(path)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param([REFUND], id="a list"),
        pytest.param(REFUND, id="one alone"),
        pytest.param([REFUND, REFUND], id="repeated"),
        pytest.param({"model": "m", "tools": [REFUND]}, id="a request"),
        pytest.param([{"type": "function", **NAMED, "parameters": SCHEMA}], id="Responses"),
        pytest.param([{**NAMED, "input_schema": SCHEMA}], id="Anthropic"),
        pytest.param({"tools": [{**NAMED, "inputSchema": SCHEMA}]}, id="MCP"),
        pytest.param(f"```json\n{json.dumps([REFUND])}\n```\n", id="copied from a chat"),
        pytest.param(repr([REFUND]), id="Python"),
        pytest.param("\ufeff" + json.dumps([REFUND], indent=2).replace("\n", "\r\n"), id="Windows"),
    ],
)
def test_each_usual_form_gives_openais(tmp_path, content):
    assert read(tmp_path, content) == (REFUND,)


def test_a_tool_needs_no_parameters(tmp_path):
    [tool] = read(tmp_path, [{"name": "close_chat"}])
    assert tool["function"] == {"name": "close_chat", "parameters": {"type": "object", "properties": {}}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "has no tools"),
        ([], "has no tools"),
        ('[{"name": "a"', "not valid JSON"),
        ("[{'name': 'a', 'parameters': {1, 2}}]", "not valid JSON"),
        ("3", "not a list of tools"),
        ([REFUND, "close_chat"], "tool 2: this is not a tool's definition"),
        ([{"type": "web_search"}], "tool 1: its type is 'web_search'"),
        ([{"description": "Nameless."}], "tool 1: it has no `name`"),
        ([{"name": "issue refund"}], "its name is 'issue refund'"),
        ([{"name": "a", "parameters": {"order_id": "string"}}], "`parameters` of a are not the JSON Schema"),
        ([REFUND, {"name": "issue_refund"}], "two tools are named issue_refund"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"tools\.json.*{re.escape(cause)}"):
        read(tmp_path, content)


def test_a_cases_own_tool_replaces_a_shared_one_of_its_name():
    own = {"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}
    other = {"type": "function", "function": {"name": "close_chat", "parameters": {"type": "object"}}}
    assert offered([own], [REFUND, other]) == (own, other)
