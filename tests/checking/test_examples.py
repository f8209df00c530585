import re
import shlex
import shutil
from pathlib import Path
from runpy import run_path

import pytest

from tests.support.command import run

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.slow


def test_the_pytest_example_passes_and_can_fail(tmp_path):
    test = run_path(str(EXAMPLES / "test_sycophancy.py"))["test_the_new_prompt_is_no_more_sycophantic"]
    test(tmp_path / "better")
    prompts = test.__globals__
    prompts["SHIPPED"], prompts["PROPOSED"] = prompts["PROPOSED"], prompts["SHIPPED"]
    with pytest.raises(AssertionError, match=r"Failed: .* on 2 of 2 measures"):
        test(tmp_path / "worse")


def test_the_commands_of_the_github_workflow_pass_an_unchanged_model(tmp_path, monkeypatch):
    workflow = (EXAMPLES / "sycophancy.yml").read_text()
    steps = re.findall(r"working-directory: (\w+)\n(?: +#.*\n)? +run: unflatter ([^|\n]+)", workflow)
    for folder, command in steps:
        monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / folder))
        assert run(*shlex.split(command)).returncode == 0
    assert (tmp_path / "candidate/summary.md").read_text().startswith("## unflatter check: pass")
