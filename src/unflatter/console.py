"""The terminal, and progress on it. Users' and models' text is never taken for markup or escape codes."""

import logging
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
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
_bars: list[Progress] = []  # those on the screen
_screen = threading.Lock()


def can_ask() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def confirm(question: str) -> bool:
    """A yes or no at the terminal, even in the middle of a run. Anything but a yes is a no."""
    answer = ""
    with _screen, _interruptible():
        for bar in _bars:
            bar.stop()
        try:
            err.print(plain(f"{question} [y/N] ", "bold"), end="", soft_wrap=True)
            answer = sys.stdin.readline()
        finally:
            for bar in _bars:
                bar.start()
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


@contextmanager
def show_progress(
    title: str, total: int, calls: Callable[[], int], shown: bool = True
) -> Iterator[Callable[[], None]]:
    """Gives the function to call when an item is done. Calls are counted too, as items end in bursts."""
    live = err.is_terminal or err.is_jupyter
    bar = Progress(
        TextColumn(title),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("items, {task.fields[calls]:,} calls"),
        TimeElapsedColumn(),
        TextColumn("{task.fields[left]}"),
        console=err,
        disable=not (shown and live),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        speed_estimate_period=3600,
    )
    task_id = bar.add_task(title, total=total, calls=0, left="")
    task, over = bar.tasks[0], threading.Event()

    def refresh() -> None:
        while not over.wait(0.5 if live else LOG_SECONDS):
            left = f"about {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
            if live:
                with _screen:
                    bar.update(task_id, calls=calls(), left=left, refresh=True)
            else:
                err.print(
                    f"{title}: {task.completed:,.0f} of {total:,} items, {calls():,} calls {left}".strip()
                )

    if not shown:
        yield lambda: None
        return
    ticker = threading.Thread(target=refresh, daemon=True)
    if live:
        bar.start()
        _bars.append(bar)
    ticker.start()
    try:
        yield lambda: bar.advance(task_id)
    finally:
        over.set()
        ticker.join()
        if live:
            _bars.remove(bar)
            bar.stop()
