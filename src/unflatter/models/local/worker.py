"""The thread that owns a loaded model, so that the event loop stays free."""

import atexit
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from unflatter.errors import ModelError, UnflatterError

if TYPE_CHECKING:
    from unflatter.models.local.responder import Pending, Responder

T = TypeVar("T")
Start: TypeAlias = "Callable[[Responder], Pending[T]]"
Load = Callable[[Callable[[], None]], "Responder"]

_CLOSE_SECONDS = 2.0  # a download or a load cannot be interrupted, so it is left behind
_LINGER_SECONDS = 0.01


class Worker:
    def __init__(self, load: Load) -> None:
        self._inbox: SimpleQueue[tuple[Start[Any], Future[Any]] | None] = SimpleQueue()
        self._unanswered: set[Future[Any]] = set()
        self._failure: UnflatterError | None = None
        self._lock = Lock()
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
        self._thread.join(_CLOSE_SECONDS)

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
        active: dict[Future[Any], Pending[Any]] = {}
        linger = _LINGER_SECONDS
        while True:
            self._receive(responder, active, linger)
            began = time.perf_counter()
            responder.step()
            # A reply's next turn arrives moments later, and is worth a short wait to join the next step.
            linger = min(_LINGER_SECONDS, (time.perf_counter() - began) / 10) if _answer(active) else 0

    def _receive(
        self, responder: "Responder", active: "dict[Future[Any], Pending[Any]]", linger: float
    ) -> None:
        with suppress(Empty):
            while call := self._inbox.get(timeout=linger if active else None):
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
    """Unwinds the thread from wherever it is."""


def _answer(active: "dict[Future[Any], Pending[Any]]") -> bool:
    """Settle the calls that are done, and say whether there were any."""
    finished = [future for future, pending in active.items() if all(job.done for job in pending.jobs)]
    for future in finished:
        with suppress(InvalidStateError):  # cancelled
            future.set_result(active.pop(future).result())
    return bool(finished)


def _explain(error: BaseException) -> ModelError:
    if isinstance(error, MemoryError) or "memory" in str(error).lower():
        failure = ModelError("The local model ran out of memory. Lower --cache-gib, or use a smaller model.")
    else:
        failure = ModelError(f"The local model failed: {type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure
