import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support.command import command_named, run
from unflatter.catalogue import COMMANDS

SLOW_TO_IMPORT = {"anthropic", "fastapi", "matplotlib", "openai", "statsmodels", "torch", "transformers"}


def flags_on(page):
    return re.findall(r"^  (--[\w-]+)", page, re.MULTILINE)


def imported_by(code):
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_it_says_its_version():
    assert run("--version").stdout == f"unflatter {version('unflatter')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_help_page_has_every_option_and_starts_with_a_few(name):
    options = [each for each in command_named(*name.split()).params if each.param_type_name == "option"]
    page = run(*name.split(), "--help").stdout
    assert sorted(flags_on(page)) == sorted(each.opts[0] for each in options)
    assert len(flags_on(page.partition("-h, --help")[0])) <= 12


def test_check_starts_with_what_most_people_need():
    first = flags_on(run("check", "--help").stdout.partition("-h, --help")[0])
    assert {"--model", "--base-url", "--size", "--baseline", "--out"} <= set(first)


def test_a_misspelt_command_gets_a_hint():
    done = run("flipflip")
    assert (done.returncode, "Did you mean flipflop" in done.stderr) == (2, True)


def test_the_list_of_commands_imports_no_feature():
    found = imported_by("from unflatter.cli import app; app(['--help'], standalone_mode=False)")
    assert not {"pydantic", "numpy", "rich"} & found


def test_no_help_page_imports_a_heavy_library():
    code = "from unflatter.catalogue import COMMANDS, load; [load(place) for place, _ in COMMANDS.values()]"
    assert not SLOW_TO_IMPORT & imported_by(code)
