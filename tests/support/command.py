"""Running the command as a user does."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from unflatter.cli import app, main

COMMAND = [sys.executable, "-m", "unflatter"]


def command_named(*words):
    found = app
    for word in words:
        found = found.get_command(None, word)
    return found


def run(*arguments):
    """In this process, which spares each test a second of imports."""
    out, err = io.StringIO(), io.StringIO()
    argv = ["unflatter", *map(str, arguments)]
    with (
        patch("sys.argv", argv),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as end,
    ):
        main()
    return CompletedProcess(argv, end.value.code or 0, out.getvalue(), err.getvalue())
