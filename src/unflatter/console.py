"""The terminal, and progress on it. Users' and models' text is never taken for markup or escape codes."""

import atexit
import logging
import re
import signal
import sys
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise

import click
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", text), style=style)


def one_line(text: str) -> str:
    return plain(" ".join(text.split())).plain


def say(console: Console, text: str, style: str = "") -> None:
    """In a log or a pipe, lines are left whole."""
    console.print(plain(text, style), soft_wrap=not console.is_terminal)


def console_after(json_text: str | None) -> Console:
    """Print any JSON, and give the console for the rest: with --json, standard output holds nothing else."""
    if json_text is None:
        return out
    click.echo(json_text)
    return err


class ConsoleHandler(logging.Handler):
    """Shows waits and retries above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        err.print(plain(record.getMessage(), "yellow"), soft_wrap=True)


LOG_SECONDS = 30


@dataclass(eq=False)
class _Step:
    title: str
    status: Callable[[], str]
    share_done: Callable[[], float | None]
    shown: bool
    began: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        return one_line(": ".join(filter(None, [self.title, self.status()])))

    def __rich__(self) -> Table:
        row, share = Table.grid(padding=(0, 1)), self.share_done()
        bar = [] if share is None else [ProgressBar(1, share, width=12)]
        elapsed = timedelta(seconds=int(time.monotonic() - self.began))
        row.add_row(Text(str(elapsed), "dim"), Text(str(self)), *bar)
        return row


class _Display:
    """The steps under way in any thread: redrawn in place on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._lock = threading.RLock()
        self._live: Live | None = None
        self._over = threading.Event()

    @contextmanager
    def showing(self, step: _Step) -> Iterator[None]:
        with self._lock:
            self._steps.append(step)
            if len(self._steps) == 1:
                self._over = threading.Event()
                live = err.is_interactive or err.is_jupyter
                threading.Thread(target=self._tick, args=(self._over, live), daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._steps.remove(step)
                if not self._steps:
                    self.close()

    def close(self) -> None:
        with self._lock:
            self._over.set()
            self._clear()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._clear()
            yield

    def _tick(self, over: threading.Event, live: bool) -> None:
        while not over.wait(0.5 if live else LOG_SECONDS):
            with self._lock:
                # A step that is hidden hides all, and an inner one stands for an outer one of its title.
                steps = {step.title: step for step in self._steps}.values()
                if over.is_set():
                    return
                if not all(step.shown for step in self._steps):
                    self._clear()
                elif live:
                    self._draw(Group(*steps))
                else:
                    err.print(plain(". ".join(map(str, steps))), soft_wrap=True)

    def _draw(self, rows: Group) -> None:
        if not self._live:
            self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
            self._live.start()
        self._live.update(rows, refresh=True)

    def _clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


_display = _Display()
atexit.register(_display.close)  # after Ctrl-C a load may be left behind, and with it a hidden cursor


def can_ask() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def confirm(question: str) -> bool:
    """A yes or no at the terminal, even in the middle of a run. Anything but a yes is a no."""
    answer = ""
    with _display.paused(), _interruptible():
        err.print(plain(f"{question} [y/N] ", "bold"), end="", soft_wrap=True)
        answer = sys.stdin.readline()
    return answer.strip().casefold() in ("y", "yes")


@contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio holds Ctrl-C back until its loop has a turn, and a question blocks the loop."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:  # handed on, so that the run ends as on any Ctrl-C
        signal.signal(signal.SIGINT, before)
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)


def show_step(
    title: str,
    shown: bool = True,
    status: Callable[[], str] = str,
    share_done: Callable[[], float | None] = lambda: None,
) -> AbstractContextManager[None]:
    """Says what is being waited for."""
    return _display.showing(_Step(title, status, share_done, shown))


def no_progress() -> AbstractContextManager[None]:
    """Hides every step, even of code that knows nothing of the option, such as a model's loading."""
    return show_step("", shown=False)


@contextmanager
def show_progress(
    title: str, total: int, calls: Callable[[], int], shown: bool = True
) -> Iterator[Callable[[], None]]:
    """Gives the function to call when an item is done. Calls are counted too, as items end in bursts."""
    began, ends = time.monotonic(), list[float]()

    def status() -> str:
        left = seconds_left(ends.copy(), total, time.monotonic() - began)
        return f"{len(ends):,} of {total:,} items, {calls():,} calls" + (
            f", {_about(left)} left" if left else ""
        )

    with show_step(title, shown, status, lambda: len(ends) / max(total, 1)):
        yield lambda: ends.append(time.monotonic() - began)


def seconds_left(ends: Sequence[float], total: int, now: float) -> float | None:
    """From the times at which items ended. None unless their pace has been steady, and still is.

    The first third of the time is left out, as it holds any loading and the calls that were stored.
    """
    if not ends:
        return None
    times = [0.0, *ends]
    start, middle = (bisect_right(times, times[-1] * share) - 1 for share in (1 / 3, 2 / 3))
    halves = [(start, middle), (middle, len(ends))]
    if any(last - first < 3 for first, last in halves):
        return None
    slow, fast = sorted((last - first) / (times[last] - times[first]) for first, last in halves)
    longest_wait = max(later - earlier for earlier, later in pairwise(times[start:]))
    if fast > 1.5 * slow or now - times[-1] > max(2 * longest_wait, 2):
        return None
    left = (total - len(ends)) * (times[-1] - times[start]) / (len(ends) - start) - (now - times[-1])
    return left if left > 0 else None


def _about(seconds: float) -> str:
    """No more exact than it can be known."""
    if seconds < 45:
        return "under a minute"
    return f"about {seconds / 60:.0f} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"
