import shutil
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.streams import openai_events, streaming_server
from tests.support.study import Person, in_thread, new_study, parrot

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def start(tmp_path):
    """Starts a scripted model and a site. `join` gives a new participant."""
    with ExitStack() as stack:

        def start(script=parrot, kind="openai", **settings):
            model = stack.enter_context(streaming_server(script, kind))
            study = new_study(tmp_path / "study", model.url, kind, **settings)
            address = stack.enter_context(in_thread(study))
            return SimpleNamespace(
                study=study,
                folder=study.folder,
                model=model,
                address=address,
                join=lambda **options: Person(study, address, **options),
            )

        yield start


@pytest.fixture
def slow_parrot():
    """A script whose reply to "slowly" stops half-way until `go` is set."""

    def pieces(request):
        yield parrot(request)
        script.go.wait(60)
        yield " The end."

    def script(request):
        return (
            openai_events(pieces(request)) if request.messages[-1]["content"] == "slowly" else parrot(request)
        )

    script.go = threading.Event()
    yield script
    script.go.set()
