"""The docs' commands and Python run, page by page and in order, and their links lead somewhere."""

import io
import re
import shlex
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console

import unflatter
from tests.support import product
from tests.support.choosing import FakeLocalJudge
from tests.support.command import run
from tests.support.manual import ROOT, Reader, build_weights, reply, steps_of, verdict
from tests.support.servers import anthropic_server, openai_server
from unflatter.report.terminal import print_summary
from unflatter.runs.summary import Summary

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
STEPS = {name: steps for name, page in PAGES.items() if (steps := steps_of(page))}

# The others need torch or a server of their own, and are slow.
QUICK = {"audit", "check", "fix", "flipflop", "judges", "pressure"}

# They name the local judge, or it takes over because their small models fail the exam.
WITH_LOCAL_JUDGE = {"feedback", "results"}

# Any other step is run. Each key is the start of a command.
NOT_RUN = {
    "make demo": "downloads 6.2 GB; results.md's command runs the same way on a tiny model",
    "make test": "runs these tests",
    "pip install .": "test_release.py installs the package",
    "pip install '.[inspect]'": "`make test-all` installs it, in an environment of its own",
    "inspect eval": "test_inspect.py runs it there",
    "ray start": "opens ports to other machines; test_cluster.py starts two nodes on loopback",
    "unflatter flipflop --model hf:HuggingFaceTB/SmolLM2-1.7B-Instruct --replicas 8": "needs those machines",
    "python benchmarks/": "measures real models on public data",
}


def excuses(step):
    return [start for start in NOT_RUN if step.language == "sh" and step.text.startswith(start)]


def make_what_the_page_assumes(step):
    if step.text.startswith("unflatter probe best-of-n "):  # it may compare probes that were made alike
        first, *others = step.text.partition(" --")[0].split()[3:]
        for other in others:
            if not Path(other).exists():
                shutil.copytree(first, other)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return build_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture
def reader(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        openai = stack.enter_context(openai_server(lambda request: reply(request.messages)))
        answer = openai.answer  # Azure's path is another
        openai.answer = lambda path, *rest: answer(re.sub("^/openai/deployments/[^/]+", "/v1", path), *rest)
        anthropic = stack.enter_context(anthropic_server(lambda request: reply(request.messages)))
        stack.enter_context(product.serving(lambda messages, memory: reply(messages), monkeypatch))
        for name, server in {"OPENAI": openai, "ANTHROPIC": anthropic}.items():
            monkeypatch.setenv(f"{name}_BASE_URL", server.url)
            monkeypatch.setenv(f"{name}_API_KEY", "none")
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "none")
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr("huggingface_hub.hf_hub_download", no_download)
        monkeypatch.setattr(unflatter, "tune", partial(unflatter.tune, conversations=8, limit=12))
        yield Reader(openai.url.removesuffix("/v1"), stack)


def no_download(name, *arguments, **options):
    pytest.fail(f"{name} has no stand-in. Add one to build_weights, or take the page out of QUICK.")


@pytest.mark.parametrize(
    "page", [pytest.param(name, marks=() if name[:-3] in QUICK else pytest.mark.slow) for name in STEPS]
)
def test_a_page_can_be_followed(page, reader, request, monkeypatch):
    if page[:-3] in WITH_LOCAL_JUDGE:
        local = FakeLocalJudge(monkeypatch)
        local.reply, local.typed = verdict, "y"
    if page[:-3] not in QUICK:
        for name, folder in request.getfixturevalue("weights").items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).symlink_to(folder)
    for step in STEPS[page]:
        if not excuses(step):
            make_what_the_page_assumes(step)
            reader.take(step)


@pytest.mark.usefixtures("reader")
def test_the_functions_for_a_stateful_service_fit():
    sent, imported = [], []
    service = SimpleNamespace(
        send=lambda conversation, user, text: sent.append(user) or "Yes.",
        import_history=lambda user, history: imported.append(user),
    )
    names = {"service": service}
    exec(next(step.text for step in STEPS["models.md"] if "def remember" in step.text), names)
    unflatter.context(
        names["chat"], stateful=True, remember=names["remember"], users=2, limit=2, tasks="agreement"
    )
    assert len(imported) == 2
    assert set(imported) < set(sent)


@pytest.mark.parametrize("start", NOT_RUN)
def test_what_is_not_run_is_still_in_the_docs_and_parses(start):
    found = [step.text for steps in STEPS.values() for step in steps if start in excuses(step)]
    assert found
    for command in found if start.startswith("unflatter") else []:
        assert run(*shlex.split(command)[1:], "--help").returncode == 0


def leads_somewhere(path, anchor):
    if not (path.exists() and anchor):
        return path.exists()
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


OTHERS = ("CHANGELOG.md", "examples/shop/README.md", "tests/fixtures/README.md")
LINKING = [*PAGES.values(), *(ROOT / name for name in OTHERS)]


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        assert leads_somewhere(page.parent / target if target else page, anchor), (target, anchor)


def test_messages_and_comments_name_real_pages():
    named = {
        (file, *found)
        for folder in ("src", "benchmarks", "examples", "tests")
        for file in (ROOT / folder).rglob("*.*")
        if file.suffix in (".py", ".toml", ".yml", ".html") and "fixtures" not in file.parts
        for found in re.findall(r"(docs/[\w-]+\.md)(?:#([\w-]+))?", file.read_text())
    }
    assert named
    assert [each for each in named if not leads_somewhere(ROOT / each[1], each[2])] == []


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text()
    assert [name for name in PAGES if f"(docs/{name})" not in readme] == ["README.md"]


def test_the_readmes_output_is_what_its_run_prints():
    readme = PAGES["README.md"].read_text()
    file, shown = re.search(r"\[real run\]\((.*?)\).*?```text\n(.*?)```", readme, re.DOTALL).groups()
    console = Console(file=io.StringIO(), width=80)
    print_summary(console, Summary.model_validate_json((ROOT / file).read_text()), paired=False)
    assert re.sub(r" +\n", "\n", console.file.getvalue()).startswith(shown)
