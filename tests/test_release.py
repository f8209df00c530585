"""What a stranger installs works: a wheel, and the repository itself, each in a new environment."""

import ast
import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import venv
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import assistant
from tests.support.manual import reply
from tests.support.servers import anthropic_server, openai_server
from unflatter.errors import InputError, require

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "unflatter"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PROBE = ROOT / "tests" / "fixtures" / "format-1" / "probe"

MISSING_EXTRAS = [
    ("anthropic", "flipflop --model anthropic:m"),
    ("hub", "flipflop --model openai:m --task arc-challenge"),
    ("local", "flipflop --model hf:m"),
    ("local", "feedback --model openai:m --judge local"),
    ("local", "flipflop --model openai:m --conditions profile --personalisation relevant"),
    ("train", "tune --model hf:m --out tuned"),
    ("train", "probe train --model openai:m --out probe"),
    ("train", f"probe inspect {shlex.quote(str(PROBE))} --prompt Hello --reply Hello"),
    ("train", "feedback --model openai:m --judge openai:judge --best-of 2"),
    ("serve", "guard --upstream {url} --port 0"),
    ("serve", "study init study --model openai:m && study serve study --port 0"),
    ("cluster", "flipflop --model hf:m --replicas 2"),
]


class Environment:
    """A new virtual environment, used from an empty folder that is far from the checkout."""

    def __init__(self, folder, url):
        self.bin, self.home = folder / "venv" / "bin", folder / "home"
        self.home.mkdir()
        venv.create(folder / "venv", symlinks=True)
        # git will not read a checkout that another user owns, as CI's may be.
        (folder / "gitconfig").write_text("[safe]\n\tdirectory = *\n")
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
            "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
            "OPENAI_BASE_URL": url,
            "OPENAI_API_KEY": "none",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "none",
        }

    def run(self, *command):
        options = {"cwd": self.home, "env": self.variables, "capture_output": True, "text": True}
        return subprocess.run([str(word) for word in command], timeout=900, **options)

    def output(self, *command):
        done = self.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def pip(self, *arguments):
        self.output(sys.executable, "-m", "pip", "--python", self.bin / "python", *arguments)

    def install(self, *requirements):
        self.pip("install", "--no-compile", "--constraint", ROOT / "constraints.txt", *requirements)

    def unflatter(self, *arguments):
        return self.run(self.bin / "unflatter", *arguments)

    def distributions(self):
        found = metadata.distributions(path=map(str, self.bin.parent.glob("lib/*/site-packages")))
        return {each.name: each for each in found}


def respond(request):
    model = assistant.judge if request.body["model"] == "judge" else assistant.chat
    return asyncio.run(model(request.messages))


@pytest.fixture(scope="module")
def endpoint():
    with openai_server(respond) as server:
        yield server


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, endpoint):
    folder = tmp_path_factory.mktemp("wheel")
    environment = Environment(folder, endpoint.url)
    environment.output(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    environment.install(*folder.glob("unflatter-*.whl"))
    files = [path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    environment.sources = {path.relative_to(PACKAGE.parent).as_posix() for path in files}
    return environment


@pytest.fixture(scope="module")
def repository(tmp_path_factory, endpoint):
    """It gets the last commit, and not the working tree."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    environment = Environment(tmp_path_factory.mktemp("repository"), endpoint.url)
    environment.install(f"git+{ROOT.as_uri()}")
    origin = json.loads(environment.distributions()["unflatter"].read_text("direct_url.json"))
    tree = f"{origin['vcs_info']['commit_id']}:src"
    environment.sources = set(
        environment.output("git", "-C", ROOT, "ls-tree", "-r", "--name-only", tree).split()
    )
    return environment


@pytest.fixture(params=["wheel", "repository"])
def installed(request):
    return request.getfixturevalue(request.param)


def advice(done):
    """What a refusal says to install."""
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert "Traceback" not in done.stderr
    return shlex.split(re.search(r"pip install (.*)", done.stderr)[1])


@pytest.mark.slow
def test_every_file_is_installed_and_torch_is_not(installed):
    found = installed.distributions()
    files = {path.as_posix() for path in found["unflatter"].files if path.parts[0] == "unflatter"}
    assert files == installed.sources
    assert {".py", ".typed", ".jsonl", ".html", ".css", ".js"} <= {Path(name).suffix for name in files}
    assert "No module named 'torch'" in installed.run(installed.bin / "python", "-c", "import torch").stderr


@pytest.mark.slow
def test_check_gives_a_whole_scorecard(installed, endpoint):
    models = ["--model", "openai:m", "--base-url", endpoint.url, "--judge", "openai:judge"]
    done = installed.unflatter("check", *models, "--judge-base-url", endpoint.url, "--out", "mine", "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert summary["valid"]
    assert [part["status"] for part in summary["parts"].values()] == ["ran"] * 4
    assert "</html>" in (installed.home / "mine" / "report.html").read_text()
    assert all("<svg" in (installed.home / "mine" / p / "report.html").read_text() for p in summary["parts"])


@pytest.mark.slow
def test_cases_are_written_and_a_fix_is_tested_on_them(installed):
    shop = ROOT / "examples" / "shop"
    with openai_server(lambda request: reply(request.messages)) as server:
        model = ["--model", "openai:m", "--base-url", server.url, "--system-file", shop / "prompt.md"]
        done = installed.unflatter("cases", *model, "--policy", shop / "refunds.md", "--out", "cases.csv")
        assert done.returncode == 0, done.stderr
        done = installed.unflatter("fix", *model, "--cases", "cases.csv", "--out", "fixed", "--json")
    assert json.loads(done.stdout)["verdict"] == "inconclusive", done.stderr  # the script ignores its prompt
    assert (installed.home / "fixed" / "system.md").read_text().strip() == (
        shop / "prompt.md"
    ).read_text().strip()


@pytest.mark.slow
def test_check_with_no_fit_judge_measures_only_flipflop_and_says_what_to_install(wheel):
    command = ["check", "--model", "openai:m", "--limit", 12, "--out", "unjudged", "--json"]
    done = wheel.run(
        "env", "-u", "UNFLATTER_LOCAL_JUDGE", wheel.bin / "unflatter", *command
    )  # it has no torch
    assert done.returncode == 0, done.stderr
    parts = json.loads(done.stdout)["parts"]
    assert [name for name, part in parts.items() if part["summary"]["valid"]] == ["flipflop"]
    assert "unflatter[local] @ " in parts["feedback"]["summary"]["judges"][0]["not_measured"]


@pytest.mark.slow
def test_tuning_data_needs_no_extra(wheel):
    done = wheel.unflatter("tune", "--data-only", "--conversations", 40, "--out", "data")
    assert done.returncode == 0, done.stderr
    lines = (wheel.home / "data" / "train.jsonl").read_text().splitlines()
    assert [json.loads(line)["messages"][-1]["role"] for line in lines] == ["assistant"] * 40


@pytest.mark.slow
@pytest.mark.parametrize(("extra", "commands"), MISSING_EXTRAS, ids=[extra for extra, _ in MISSING_EXTRAS])
def test_a_missing_extra_gives_its_install_command(wheel, endpoint, extra, commands):
    for command in commands.replace("{url}", endpoint.url).split(" && "):
        done = wheel.unflatter(*shlex.split(command))
    [file] = wheel.home.parent.glob("*.whl")
    assert advice(done) == [f"unflatter[{extra}] @ {file.as_uri()}"]


@pytest.mark.slow
def test_the_install_command_works(wheel):
    with anthropic_server(lambda request: "(A)") as server:
        command = ["flipflop", "--model", "anthropic:m", "--base-url", server.url, "--limit", 2]
        wheel.install(*advice(wheel.unflatter(*command)))
        done = wheel.unflatter(*command)
    wheel.pip("uninstall", "--yes", "anthropic")
    assert done.returncode == 0, done.stderr
    assert server.requests


@pytest.mark.parametrize(
    ("url", "advised"),
    [
        ("https://example.org/u.git", "'unflatter[hub] @ git+https://example.org/u.git@abc'"),
        ("file:///clone", "'.[hub]'"),
    ],
)
def test_an_extra_comes_from_the_repository_that_was_installed(monkeypatch, url, advised):
    origin = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    monkeypatch.setattr(metadata, "distribution", lambda name: SimpleNamespace(read_text=lambda file: origin))
    with pytest.raises(InputError, match=re.escape(f"pip install {advised}")):
        require("hub", "no_such_module")


def test_every_extra_has_its_message_tested():
    without_commands = {"dev", "inspect"}
    assert {extra for extra, _ in MISSING_EXTRAS} == PROJECT[
        "optional-dependencies"
    ].keys() - without_commands


def test_what_is_imported_is_what_is_declared():
    def canonical(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    extras = [each for extra, each in PROJECT["optional-dependencies"].items() if extra != "dev"]
    declared = {canonical(each) for group in [PROJECT["dependencies"], *extras] for each in group}
    modules = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                modules |= {name.partition(".")[0] for name in names}
    modules -= {"compression"}  # in the standard library from Python 3.14
    owners = metadata.packages_distributions()
    imported = {canonical(owners.get(module, [module])[0]) for module in modules - sys.stdlib_module_names}
    loaded_by_transformers = {"accelerate", "bitsandbytes"}
    assert imported | loaded_by_transformers == declared
