import re
from importlib.metadata import version

import typer
from unflatter.cli.help import SECTIONS

from tests.support.command import run
from unflatter.cli import app


def test_it_says_its_version():
    assert run("--version").stdout == f"unflatter {version('unflatter')}\n"


def test_sections_name_real_options_and_lose_none():
    options = typer.main.get_command(app).commands["check"].params
    assert set(" ".join(SECTIONS.values()).split()) <= {option.name for option in options}
    page = run("check", "--help").stdout
    assert sorted(re.findall(r"^  (--[\w-]+)", page, re.MULTILINE)) == sorted(o.opts[0] for o in options)
    assert page.index("--baseline") < page.index("Local weights:") < page.index("--dtype")
