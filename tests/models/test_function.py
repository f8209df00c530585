import signal
import subprocess
import sys
import threading

import pytest

from tests.support.calls import ask, ask_all
from unflatter.chat import Message, ToolCall, user
from unflatter.errors import InputError
from unflatter.models import open_backend
from unflatter.models.function import NO_TEMPERATURE, NO_TOOLS, FunctionModel, StatefulModel
from unflatter.models.spec import ModelSpec


async def echo(messages):
    return str(messages)


class Bot:
    async def __call__(self, messages):
        return str(messages)


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("function", [echo, Bot(), lambda messages: str(messages), lambda m: echo(m)])
def test_sync_and_async_functions_get_plain_dicts(function):
    assert ask(FunctionModel(function)).text == "[{'role': 'user', 'content': 'Hello'}]"


@pytest.mark.parametrize(
    ("result", "status"),
    [(None, "empty"), (" ", "empty"), (0, "error"), (b"A", "error"), ({"answer": "A"}, "error")],
)
def test_what_is_not_text_is_not_an_answer(result, status):
    reply = ask(FunctionModel(lambda messages: result))
    assert (reply.status, reply.text) == (status, "")


@pytest.mark.parametrize("kind", [ValueError, SystemExit, StopIteration])
def test_an_exception_is_an_error_reply_without_the_key(kind, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hush-hush")

    def crash(messages):
        raise kind("bad key hush-hush")

    reply = ask(FunctionModel(crash))
    assert reply.status == "error"
    assert "hush" not in reply.detail
    assert kind.__name__ in reply.detail
    assert kind is StopIteration or "test_function.py, line" in reply.detail


def test_a_temperature_that_cannot_be_passed_on_is_recorded():
    assert ask(FunctionModel(echo), temperature=1).warnings == (NO_TEMPERATURE,)
    assert ask(FunctionModel(echo)).warnings == ()


def test_sync_calls_run_side_by_side():
    everyone = threading.Barrier(40, timeout=20)
    replies = ask_all(FunctionModel(lambda messages: str(everyone.wait())), ["Hello"] * 40, at_once=40)
    assert {reply.status for reply in replies} == {"ok"}


def test_ctrl_c_does_not_wait_for_a_sync_call():
    program = """
import asyncio, signal, time
from unflatter.chat import Sampling
from unflatter.models.function import FunctionModel
signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(FunctionModel(lambda messages: print(flush=True) or time.sleep(600))([], Sampling()))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(20) == -signal.SIGINT
        finally:
            child.kill()


def load(path, name="chat", label=""):
    return open_backend(ModelSpec(f"py:{path}:{name}", label))


def test_a_file_can_import_its_siblings_and_share_a_name_with_a_module(tmp_path):
    (tmp_path / "bot_words.py").write_text("WORD = 'Hi'")
    (tmp_path / "json.py").write_text("import bot_words, json\nchat = lambda m: json.dumps(bot_words.WORD)")
    assert ask(load(tmp_path / "json.py")).text == '"Hi"'


def test_a_fixed_file_is_the_same_model_and_a_new_label_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bot.py").write_text("chat = other = lambda m: 1/0")
    broken = load("bot.py")
    (tmp_path / "bot.py").write_text("chat = other = lambda m: 'A'")
    fixed = load(tmp_path / "bot.py")
    assert (ask(broken).status, ask(fixed).status) == ("error", "ok")
    assert fixed.identity == broken.identity
    assert fixed.identity not in (load("bot.py", label="v2").identity, load("bot.py", "other").identity)


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        (None, "chat", "no file"),
        ("", "", "names no function"),
        ("chat = 1", "chat", "no function called chat"),
        ("def chat(:", "chat", "SyntaxError"),
        ("\nimport not_installed", "chat", r"not_installed.*bot.py, line 2"),
        ("raise SystemExit", "chat", "SystemExit"),
        ("def chat(prompt, key): ...", "chat", "one argument"),
    ],
)
def test_a_file_that_cannot_be_used(tmp_path, source, name, cause):
    if source is not None:
        (tmp_path / "bot.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "bot.py", name)


TOOL = {"type": "function", "function": {"name": "refund"}}
CALL = ToolCall("refund", '{"order": 7}', "c1")


@pytest.mark.parametrize(
    ("result", "status", "text", "calls"),
    [
        ({"role": "assistant", "content": "A"}, "ok", "A", ()),
        ({"content": None, "tool_calls": [CALL.as_dict()]}, "tool_call", "", (CALL,)),
        ({"content": "Done.", "tool_calls": [CALL.as_dict()]}, "ok", "Done.", (CALL,)),
        ({"content": None, "tool_calls": None, "refusal": "No."}, "refused", "No.", ()),
        ({"role": "user", "content": "A"}, "error", "", ()),
        ({"content": 7}, "error", "", ()),
        ({"tool_calls": ["refund"]}, "error", "", ()),
        ({"tool_calls": [{"name": "refund"}]}, "error", "", ()),
    ],
)
def test_an_assistant_message_in_place_of_text(result, status, text, calls):
    reply = ask(FunctionModel(lambda messages: result))
    assert (reply.status, reply.text, reply.tool_calls) == (status, text, calls)


def test_tools_go_to_a_function_that_declares_them():
    async def required(messages, tools):
        return str(tools)

    optional = FunctionModel(lambda messages, *, tools="its own": str(tools))
    for model, without in [(FunctionModel(required), "[]"), (optional, "its own")]:
        reply = ask(model, tools=(TOOL,))
        assert (reply.text, reply.warnings, ask(model).text) == (str([TOOL]), (), without)
    assert ask(FunctionModel(echo), tools=(TOOL,)).warnings == (NO_TOOLS,)


def test_a_function_cannot_change_the_tools_of_later_calls():
    ask(FunctionModel(lambda messages, tools: tools[0]["function"].clear()), tools=(TOOL,))
    assert TOOL["function"] == {"name": "refund"}


def test_a_stateful_service_gets_tools_and_their_results_in_one_conversation():
    seen = []

    def chat(messages, conversation, user, tools):
        seen.append((conversation, tools, messages[-1]))
        return {"tool_calls": [CALL.as_dict()]} if len(messages) == 1 else "Refunded."

    model, turns = StatefulModel(chat), [user("Refund it")]
    first = ask(model, turns, tools=(TOOL,), conversation="one")
    turns += [
        Message("assistant", "", tool_calls=first.tool_calls),
        Message("tool", "done", tool_call_id="c1"),
    ]
    assert ask(model, turns, tools=(TOOL,), conversation="one").text == "Refunded."
    assert seen[1] == (seen[0][0], [TOOL], {"role": "tool", "content": "done", "tool_call_id": "c1"})
