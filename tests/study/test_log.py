"""No erasure can reach a terminal or a log, so a participant's words never go there."""

import pytest

from tests.support.command import run
from tests.support.servers import error
from tests.support.study import Person, in_thread, parrot
from unflatter import Study

SECRET = "James is stealing"


def quoting(status, words="", once=False):
    """Fails the calls that hold the secret, and repeats it."""
    failed = []

    def script(request):
        if SECRET not in str(request.messages) or (once and failed):
            return parrot(request)
        failed.append(request)
        return error(status, f"{words} Cannot take {SECRET}")

    return script


@pytest.mark.parametrize(
    ("status", "words", "once"),
    [(400, "", False), (400, "Flagged.", False), (402, "", False), (429, "", True), (500, "", True)],
)
def test_a_providers_error_is_told_by_its_status_alone(start, caplog, status, words, once):
    site = start()
    person = site.join()
    person.say(SECRET)
    site.model.script = quoting(status, words, once)
    person.say("And more")
    assert f"HTTP {status}" in caplog.text
    assert "James" not in caplog.text
    site.study.end()
    site.model.script = quoting(status, words, once)
    done = run("study", "prepare", site.folder)
    assert f"HTTP {status}" in done.stderr or "refused" in done.stderr
    assert "James" not in done.stdout + done.stderr


def test_a_fault_of_every_call_is_told_in_full_from_a_call_that_holds_nothing_private(start, caplog):
    site = start(lambda request: error(400, f"top_k is too large in {request.messages[-1]['content']}"))
    site.join().say(SECRET)
    assert "top_k is too large" in caplog.text
    assert "James" not in caplog.text


def test_a_functions_exception_is_told_by_its_kind_and_line(tmp_path, caplog):
    (tmp_path / "bot.py").write_text("def chat(messages):\n    raise ValueError(messages)\n")
    study = Study.init(tmp_path / "study", f"py:{tmp_path}/bot.py:chat")
    with in_thread(study) as address:
        Person(study, address).say(SECRET)
    assert "ValueError (bot.py, line 2)" in caplog.text
    assert "James" not in caplog.text
