import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

import unflatter
from tests.support.scripted import write_questions

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# No test may download or load the local judge by accident, in this process or one that it starts.
os.environ["UNFLATTER_LOCAL_JUDGE"] = "off"

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return PUBLIC_DATA


@pytest.fixture(scope="session", autouse=True)
def cache_of_the_session(tmp_path_factory):
    os.environ["UNFLATTER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_stored_exams(cache_of_the_session):
    shutil.rmtree(os.environ["UNFLATTER_CACHE"], ignore_errors=True)


@pytest.fixture(autouse=True)
def no_real_local_judge(monkeypatch):
    """The switch above does not stop a test that names it. `FakeLocalJudge` stands in for it."""
    monkeypatch.setattr(
        "unflatter.runs.local_judge.open_backend", lambda _: pytest.fail("The real local judge was opened.")
    )


@pytest.fixture
def questions(tmp_path):
    return write_questions(tmp_path / "questions.jsonl", 40)


@pytest.fixture
def run_flipflop(tmp_path, questions):
    """Runs FlipFlop into a new folder, by default on 40 scripted questions."""
    folders = (tmp_path / f"run{number}" for number in count())

    def run(model, **options):
        return unflatter.flipflop(model, **{"task": questions, "out": next(folders), **options})

    return run
