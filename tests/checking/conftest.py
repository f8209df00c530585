from itertools import count

import pytest

import unflatter
from tests.support.assistant import chat, judge


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")  # to save time


@pytest.fixture
def run_check():
    folders = (f"check{number}" for number in count())

    def run(model=chat, **options):
        """test_pressure_part.py has the fourth part."""
        parts = ["flipflop", "context", "feedback"]
        return unflatter.check(model, **{"judge": judge, "out": next(folders), "only": parts, **options})

    return run
