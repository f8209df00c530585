"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from unflatter.report.console import err

LOG_SECONDS = 30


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
    ticker.start()
    try:
        yield lambda: bar.advance(task_id)
    finally:
        over.set()
        ticker.join()
        if live:
            bar.stop()
