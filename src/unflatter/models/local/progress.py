"""Showing that a model is being downloaded or loaded."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import StringIO
from typing import Any

from huggingface_hub.constants import HF_HUB_DISABLE_PROGRESS_BARS
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars
from rich.filesize import decimal
from tqdm import tqdm

from unflatter.console import show_step


@contextmanager
def show_loading(name: str) -> Iterator[type]:
    """Gives the `tqdm_class` for any download. The hub's own bars are hidden, as they would garble ours."""
    downloads: list[Any] = []

    class Watched(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": False, "leave": False, "file": StringIO()})
            if self.unit == "B":
                downloads.append(self)

    def current() -> Any:
        return next(
            (bar for bar in reversed(downloads) if not bar.disable and bar.n < (bar.total or 0)), None
        )

    def status() -> str:
        return f"downloading {decimal(int(bar.n))} of {decimal(int(bar.total))}" if (bar := current()) else ""

    is_set = HF_HUB_DISABLE_PROGRESS_BARS is not None or are_progress_bars_disabled()
    with nullcontext() if is_set else disable_progress_bars(), show_step(f"Loading {name}", status=status):
        yield Watched
