"""Writing to the terminal. Text from users and models is never taken for markup or escape codes."""

import logging
import re

from rich.console import Console
from rich.text import Text

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", text), style=style)


class ConsoleHandler(logging.Handler):
    """Shows waits and retries above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        err.print(plain(record.getMessage(), "yellow"), soft_wrap=True)
