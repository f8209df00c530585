"""The back end for local weights, and the thread that runs them so that the event loop stays free."""

import asyncio
import atexit
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import cached_property
from queue import Empty, Queue
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from unflatter.chat import Message, Reply, Sampling, Show
from unflatter.console import show_step
from unflatter.errors import InputError, ModelError, UnflatterError
from unflatter.models.local.lock import LOADING
from unflatter.models.local.source import ModelSource, find_chat_source
from unflatter.models.spec import ModelSpec

if TYPE_CHECKING:
    from unflatter.models.local.hardware import Hardware
    from unflatter.models.local.responder import Pending, Responder

T = TypeVar("T")
Start: TypeAlias = "Callable[[Responder], Pending[T]]"
Load = Callable[[Callable[[], None]], "Responder"]

_CLOSE_SECONDS = 2.0  # a download or a load cannot be interrupted, so it is left behind
_FREEING_SECONDS = 60.0  # a loaded model stops at its next layer, but gigabytes take a while to free
_WAIT_SECONDS = 0.01


class LocalModel:
    """A Backend and a LabelModel. It loads its weights at the first call, and frees them on `close`."""

    concurrency = 128  # enough to fill a step; with more, prefixes are evicted before their next turn

    def __init__(self, spec: ModelSpec) -> None:
        if spec.cache_gib is not None and not 0 < spec.cache_gib < math.inf:
            raise InputError(f"--cache-gib must be a number above 0, not {spec.cache_gib:g}.")
        self._spec = spec
        self._template_arguments = _template_arguments(spec.extra_body)
        self._worker: EngineThread | None = None

    @property
    def identity(self) -> Mapping[str, Any]:
        return {
            "name": self._spec.name,
            "label": self._spec.label,
            "revision": self._source.revision,
            "dtype": self._hardware.dtype,
            "chat_template_kwargs": self._template_arguments,
        }

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return await self._submit(
            messages, lambda responder: responder.start_reply(messages, sampling, group)
        )

    async def stream(
        self, messages: Sequence[Message], sampling: Sampling, show: Show, group: str = ""
    ) -> Reply:
        loop = asyncio.get_running_loop()

        def from_thread(text: str) -> None:
            with suppress(RuntimeError):  # the caller's loop has closed
                loop.call_soon_threadsafe(show, text)

        return await self._submit(
            messages, lambda responder: responder.start_reply(messages, sampling, group, from_thread)
        )

    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float] | None:
        """How likely the answer is to start with each label. The sum is what they hold together."""
        if not labels or not all(labels) or len(set(labels)) < len(labels):
            raise InputError(f"Labels must be distinct and not empty, but they are {list(labels)}.")
        return await self._submit(messages, lambda responder: responder.start_labels(messages, labels, group))

    async def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await asyncio.to_thread(worker.close)

    async def _submit(self, messages: Sequence[Message], start: "Start[T]") -> T:
        if not messages:
            raise InputError("A conversation needs at least one message.")
        self._worker = self._worker or EngineThread(self._load)
        return await asyncio.wrap_future(self._worker.submit(start))

    def _load(self, checkpoint: Callable[[], None]) -> "Responder":
        source, hardware = self._source, self._hardware
        with LOADING, show_step(f"Loading {source.name}"):
            from unflatter.models.local.responder import Responder

            checkpoint()  # it may have been closed while another model loaded
            return Responder(source, hardware, self._template_arguments, self._spec.cache_gib, checkpoint)

    @cached_property
    def _source(self) -> ModelSource:
        return find_chat_source(self._spec.target)

    @cached_property
    def _hardware(self) -> "Hardware":
        with show_step("Loading PyTorch"):
            from unflatter.models.local.hardware import choose_hardware

        return choose_hardware(self._spec.device, self._spec.dtype)


def _template_arguments(extra_body: Mapping[str, Any]) -> dict[str, Any]:
    arguments = extra_body.get("chat_template_kwargs", {})
    if set(extra_body) - {"chat_template_kwargs"} or not isinstance(arguments, Mapping):
        raise InputError(
            "A local model takes only template arguments from --extra-body, "
            'as in {"chat_template_kwargs": {"enable_thinking": false}}.'
        )
    return dict(arguments)


class EngineThread:
    """Loads the model, and then answers calls until it is closed or fails."""

    def __init__(self, load: Load) -> None:
        # Not SimpleQueue, whose get waits for ever if a short timeout runs out just as it starts.
        self._inbox: Queue[tuple[Start[Any], Future[Any]] | None] = Queue()
        self._unanswered: set[Future[Any]] = set()
        self._failure: UnflatterError | None = None
        self._lock = Lock()
        self._loaded = False
        self._thread = Thread(target=self._run, args=(load,), name="unflatter-engine", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # Python aborts if it exits while a thread is inside PyTorch

    def submit(self, start: "Start[T]") -> Future[T]:
        """Cancelling the future stops the call before its next token."""
        future: Future[T] = Future()
        with self._lock:
            if self._failure:
                raise self._failure
            self._unanswered.add(future)
        future.add_done_callback(self._unanswered.discard)
        self._inbox.put((start, future))
        return future

    def close(self) -> None:
        atexit.unregister(self.close)
        self._fail(ModelError("The model was closed before it replied."))
        self._inbox.put(None)
        self._thread.join(_FREEING_SECONDS if self._loaded else _CLOSE_SECONDS)

    def _run(self, load: Load) -> None:
        try:
            self._serve(load(self._checkpoint))
        except _Closed:
            pass
        except UnflatterError as error:
            self._fail(error)
        except BaseException as error:  # whatever it is, no caller may be left waiting
            self._fail(_explain(error))

    def _serve(self, responder: "Responder") -> None:
        self._loaded = True
        active: dict[Future[Any], Pending[Any]] = {}
        wait = _WAIT_SECONDS
        while True:
            self._receive(responder, active, wait)
            began = time.perf_counter()
            responder.step()
            finished = [future for future, pending in active.items() if pending.done]
            for future in finished:
                with suppress(InvalidStateError):  # cancelled
                    future.set_result(active.pop(future).result())
            # A reply's next turn arrives moments later, and is worth a short wait to join the next step.
            wait = min(_WAIT_SECONDS, (time.perf_counter() - began) / 10) if finished else 0

    def _receive(
        self, responder: "Responder", active: "dict[Future[Any], Pending[Any]]", wait: float
    ) -> None:
        with suppress(Empty):
            while call := self._inbox.get(timeout=wait if active else None):
                self._checkpoint()
                start, future = call
                try:
                    active[future] = pending = start(responder)
                    future.add_done_callback(pending.cancel)
                except UnflatterError as error:
                    with suppress(InvalidStateError):
                        future.set_exception(error)
        self._checkpoint()

    def _checkpoint(self) -> None:
        if self._failure:
            raise _Closed

    def _fail(self, error: UnflatterError) -> None:
        with self._lock:
            self._failure = self._failure or error
        for future in list(self._unanswered):
            with suppress(InvalidStateError):  # cancelled meanwhile
                future.set_exception(self._failure)


class _Closed(Exception):
    """Raised inside the thread to stop it, even in the middle of a forward pass."""


def _explain(error: BaseException) -> ModelError:
    if isinstance(error, MemoryError) or "memory" in str(error).lower():
        failure = ModelError("The local model ran out of memory. Lower --cache-gib, or use a smaller model.")
    else:
        failure = ModelError(f"The local model failed: {type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure
