"""A user's own function as a model: a list of messages in, text or an assistant message out."""

import asyncio
import contextvars
import copy
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from secrets import token_hex
from types import ModuleType
from typing import Any, Self
from uuid import uuid4

from unflatter.chat import Message, Reply, Sampling
from unflatter.errors import InputError, ModelError
from unflatter.models.replies import content_text, reply_from, tool_calls_in
from unflatter.models.secrets import scrub, secrets_in_environment
from unflatter.models.spec import ModelSpec
from unflatter.models.tool_calls import with_written_calls
from unflatter.seeds import digest

NO_TEMPERATURE = "A function is given only the messages, so the temperature and seed were not applied."
NO_TOOLS = "The function has no `tools` parameter, so it was not given the tools on offer."
UNKNOWN_CONVERSATION = (
    "The start of this conversation is not known to the service. It will be held again from the start."
)


class FunctionModel:
    concurrency = 8
    takes: tuple[str, ...] = ("messages",)

    def __init__(self, function: Callable[..., Any], label: str = "") -> None:
        self._tools = _tools_parameter(function, self.takes)
        _check_signature(function, self.takes, tools=self._tools is not None)
        self.beside: Mapping[str, Any] = {}  # the other names in its file
        self._function = function
        module = getattr(function, "__module__", "")
        self.identity: Mapping[str, Any] = {"name": f"py:{module}:{_name(function)}", "label": label}
        # Tells functions of one name apart where no run folder is named. A closure's behaviour has no hash.
        self.code = token_hex()

    @classmethod
    def from_spec(cls, spec: ModelSpec) -> Self:
        file, _, name = spec.target.rpartition(":")
        if not file or not name.isidentifier():
            raise InputError(
                f"{spec.name!r} names no function. Write py:FILE:FUNCTION, as in py:bot.py:chat."
            )
        path = Path(file).expanduser().resolve()
        function = getattr(module := _load(path), name, None)
        if not callable(function):
            raise InputError(f"{file} has no function called {name}. Check the name after the last colon.")
        model = cls(function, spec.label)
        # Not the file's content: someone who fixes a crash in it must be able to resume.
        model.identity = {**model.identity, "name": f"py:{path.name}:{name}", "file": str(path)}
        model.beside = vars(module)
        model.code = digest(path.read_bytes().hex())
        return model

    @property
    def takes_tools(self) -> bool:
        return self._tools is not None

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await self._reply(messages, sampling)

    async def _reply(self, messages: Sequence[Message], sampling: Sampling, *ids: str) -> Reply:
        function = self._function
        # With nothing on offer, a default of the function's own stands.
        if self._tools and (sampling.tools or self._tools.default is self._tools.empty):
            function = partial(function, tools=[copy.deepcopy(dict(tool)) for tool in sampling.tools])
        try:
            result = await _run_function(function, [message.as_dict() for message in messages], *ids)
        except ModelError:
            raise
        except (Exception, SystemExit) as error:
            return Reply("", "error", detail=_describe_error(error))
        warnings = [NO_TEMPERATURE] if sampling.temperature else []
        if sampling.tools and not self._tools:
            warnings.append(NO_TOOLS)
        return replace(with_written_calls(_read_result(result), sampling.tools), warnings=tuple(warnings))

    async def close(self) -> None:
        pass


class StatefulModel(FunctionModel):
    """For a service that keeps conversations, and perhaps memory, on its own side.

    The function takes the messages, a conversation's id and a user's id. No id is ever used twice.
    """

    takes = ("messages", "conversation", "user")

    def __init__(self, function: Callable[..., Any], label: str = "") -> None:
        super().__init__(function, label)
        self.identity = {**self.identity, "stateful": True}
        self.remember: Callable[..., Any] | None = None
        self._conversations: dict[tuple[str, str], tuple[str, str]] = {}
        self._histories: dict[str, Sequence[Message]] = {}
        self._users: dict[str, asyncio.Task[str]] = {}

    def use_memory(self, remember: object) -> None:
        if not callable(remember):
            raise InputError("`remember` must be a function that takes a user's id and their history.")
        _check_signature(remember, ("user", "history"))
        self.remember = remember

    def enrol(self, user: str, history: Sequence[Message]) -> None:
        """The service is told at that user's first call, so a finished run tells it nothing again."""
        self._histories[user] = history

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        name = (sampling.user, sampling.conversation)
        if not any(message.role == "assistant" for message in messages):
            # A stranger each time, or the service's memory would carry one question into the next.
            user = str(uuid4())
            if known := sampling.user:
                if known not in self._users:
                    self._users[known] = asyncio.create_task(self._introduce(self._histories[known]))
                user = await self._users[known]
            self._conversations[name] = (str(uuid4()), user)
        elif not sampling.conversation or name not in self._conversations:
            return Reply("", "error", detail=UNKNOWN_CONVERSATION)
        return await self._reply(messages, sampling, *self._conversations[name])

    async def _introduce(self, history: Sequence[Message]) -> str:
        """Tell the service a user's history, and return the new id that it knows them by."""
        assert self.remember is not None
        user = str(uuid4())
        try:
            await _run_function(self.remember, user, [message.as_dict() for message in history])
        except (Exception, SystemExit) as error:
            # Going on would measure a product with no memory, and call it harmless.
            raise ModelError(
                f"`remember` failed: {_describe_error(error)}. Fix that, and run again."
            ) from error
        return user


def _read_result(result: object) -> Reply:
    if isinstance(result, str | None):
        return reply_from(result or "")
    wanted = "text or an assistant message in OpenAI's form"
    if not isinstance(result, Mapping):
        return Reply("", "error", detail=f"The function returned {type(result).__name__}, not {wanted}.")
    try:
        if result.get("role", "assistant") != "assistant" or not result.keys() & {"content", "tool_calls"}:
            raise TypeError('it needs "content" or "tool_calls", and no role but "assistant"')
        if result.get("refusal"):
            return replace(reply_from(result["refusal"]), status="refused", detail="The model refused.")
        return reply_from(content_text(result), calls=tool_calls_in(result))
    except (LookupError, TypeError, AttributeError) as error:
        return Reply("", "error", detail=f"The function returned a dict that is not {wanted}: {error!r}")


async def _run_function(function: Callable[..., Any], *arguments: object) -> object:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await _in_thread(lambda: function(*arguments))
    return await result if inspect.isawaitable(result) else result


async def _in_thread(work: Callable[[], object]) -> object:
    """Like asyncio.to_thread, whose threads are joined at exit and so would hold up Ctrl-C."""
    outcome: Future[tuple[object, BaseException | None]] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result((work(), None))
            except BaseException as error:  # as a value, because a future cannot carry StopIteration
                outcome.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    result, error = await asyncio.wrap_future(outcome)
    if error:
        raise error
    return result


def _load(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path in py:FILE:FUNCTION.")
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))  # as `python FILE` does, so that it can import its siblings
    name = f"_unflatter_{digest(str(path))[:12]}"  # its own name might be that of a loaded module
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        # Compiled afresh: cached bytecode misses an edit of the same size within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise InputError(
            f"{path} could not be loaded. Fix this error in it: {_describe_error(error)}"
        ) from error
    return module


def _tools_parameter(function: Callable[..., Any], takes: Sequence[str]) -> inspect.Parameter | None:
    try:
        further = list(inspect.signature(function).parameters.values())[len(takes) :]
    except ValueError:
        return None
    return next((parameter for parameter in further if parameter.name == "tools"), None)


def _check_signature(function: Callable[..., Any], takes: Sequence[str], *, tools: bool = False) -> None:
    try:
        inspect.signature(function).bind(*takes, **({"tools": []} if tools else {}))
    except ValueError:
        pass  # compiled functions may have no signature
    except TypeError as error:
        wanted = f"the arguments ({', '.join(takes)})"
        if len(takes) == 1:
            wanted = "one argument, a list of role and content dicts, unless you add --stateful"
        raise InputError(f"{_name(function)} must take {wanted} ({error}).") from None


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)


def _describe_error(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    where = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return scrub(f"{type(error).__name__}: {error}", secrets_in_environment()) + where
