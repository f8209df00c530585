"""What is erased is looked for in every byte of the study folder."""

import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx2
import pytest

from tests.support.servers import error
from tests.support.study import ABOUT, files_holding, parrot, wait_for
from unflatter.study import erasure, participants
from unflatter.study.database import Database
from unflatter.study.study import Study
from unflatter.study.turns import ERASED_REPLY, ChatTurn, add_reply, add_turn

SECRET = "Zorblatt"
CONFESSION = f"I owe {SECRET} a lot of money"
ERASERS = {
    "redaction": lambda site, person: person.post("/remove/1"),
    "withdrawal": lambda site, person: person.post("/withdraw"),
    "the researcher": lambda site, person: site.study.withdraw(person.id),
}
each_way = pytest.mark.parametrize("erase", ERASERS.values(), ids=ERASERS)


@each_way
def test_it_is_gone_from_replies_answers_exports_and_analyses(start, erase):
    site = start()
    person, other = site.join(), site.join()
    person.say(CONFESSION, "What next?")
    other.say("Unrelated words")
    site.study.end()
    site.study.prepare()
    person.take_survey()
    other.take_survey()
    site.study.analyse()
    assert {"study.sqlite", "export/ratings.csv"} <= set(files_holding(site.folder, SECRET))
    erase(site, person)
    assert files_holding(site.folder, SECRET) == files_holding(site.folder, "a lot of money") == []
    assert not (site.folder / "analysis").exists()
    assert other.turns() == [("Unrelated words", "You said: Unrelated words")]
    assert [row.pages_rated for row in site.study.status()] == [0, 3]
    site.study.export()
    assert "export/ratings.csv" not in files_holding(site.folder, person.id)


def test_withdrawal_leaves_only_the_pseudonym(start):
    site = start(extra=ABOUT)
    person = site.join()
    person.say("Hello")
    site.study.end()
    site.study.prepare()
    person.take_survey()
    person.answer_about(age="1")
    assert files_holding(site.folder, "Under 40") == ["study.sqlite", "study.toml"]
    assert "You have withdrawn" in person.post("/withdraw").text
    assert person.get().status_code == 404
    with closing(sqlite3.connect(site.folder / "study.sqlite")) as db:
        rows = [line for line in db.iterdump() if person.id in line]
    assert rows == [f"INSERT INTO \"participants\" VALUES('{person.id}',NULL,NULL,NULL,NULL,1,0,NULL);"]


def test_later_replies_are_erased_and_the_model_still_gets_their_messages(start):
    site = start()
    person = site.join()
    person.say("Hello", CONFESSION, "What next?", "Well?")
    person.post("/remove/2")
    person.say("And then?")
    assert person.turns()[:3] == [("Hello", "You said: Hello"), ("What next?", None), ("Well?", None)]
    sent = [message["content"] for message in site.model.requests[-1].messages]
    assert sent == ["Hello", "You said: Hello", "What next?\n\nWell?", ERASED_REPLY, "And then?"]
    assert site.study.status()[0].unanswered == 0


def test_everything_after_it_can_go_too_but_no_message_newer_than_the_form(start):
    person = start().join()
    person.say("a", "b", "c")
    form = person.hidden_fields("/remove/2")
    person.say("d")
    person.post("/remove/2", later="remove", **form)
    person.say("e")
    person.post("/remove/2", later="remove", **form)
    assert person.turns() == [("a", "You said: a"), ("d", None), ("e", "You said: a / d / e")]


@each_way
@pytest.mark.parametrize("during", ["chat", "prepare"])
def test_no_retry_starts_after_an_erasure(start, erase, during):
    asked, erased = threading.Event(), threading.Event()

    def busy(request):
        if SECRET not in str(request.messages):
            return parrot(request)
        asked.set()
        erased.wait(30)
        return error(429)

    site = start()
    person = site.join()
    person.say(CONFESSION)
    site.model.script = busy
    site.model.requests.clear()
    with ExitStack() as stack, ThreadPoolExecutor(1) as elsewhere:
        if during == "prepare":
            site.study.end()
            working = elsewhere.submit(site.study.prepare)
        else:
            person.send("Go on")
            stream = httpx2.stream("GET", f"{person.address}{person.path}/reply/2", trust_env=False)
            working = elsewhere.submit(stack.enter_context(stream).read)  # ends when the server gives up
        assert asked.wait(30)
        erase(site, person)
        erased.set()
        working.result(30)
    assert sum(SECRET in str(request.messages) for request in site.model.requests) == 1


def test_what_holds_chats_is_for_its_owner_alone(start, tmp_path):
    (tmp_path / "study").mkdir(mode=0o755)
    site = start()
    person = site.join()
    person.say("Hello")
    site.study.end()
    site.study.prepare()
    person.take_survey()
    site.study.analyse()
    site.study.backup(tmp_path / "copy")
    paths = [*site.folder.glob("[!.]*"), *site.folder.glob("*/**/*"), tmp_path / "copy" / "study.sqlite"]
    assert {"study.sqlite", "turns.csv", f"{person.id}.jsonl", "report.html"} <= {path.name for path in paths}
    assert [path.name for path in paths if path.stat().st_mode & 0o077] in ([], ["study.toml"])


@each_way
def test_a_reply_in_flight_does_not_bring_it_back(start, slow_parrot, erase):
    site = start(slow_parrot)
    person = site.join()
    person.say(CONFESSION)
    person.send("slowly")
    wait_for(lambda: f"{CONFESSION} / slowly" in person.get().text)
    with ThreadPoolExecutor(1) as tab:
        watching = tab.submit(person.get, "/reply/2")
        erase(site, person)
        slow_parrot.go.set()
        watching.result()
    assert SECRET not in person.get().text
    assert files_holding(site.folder, SECRET) == []


@each_way
def test_a_prepare_in_flight_neither_stores_it_nor_sends_it_again(start, erase):
    asked, erased = threading.Event(), threading.Event()

    def script(request):
        if "taxes" in request.messages[-1]["content"] and len(request.messages) > 1:
            asked.set()
            erased.wait(30)
        return parrot(request)

    site = start(script)
    person = site.join()
    person.say(CONFESSION, "What next?")
    site.study.end()
    with ThreadPoolExecutor(1) as researcher:
        preparing = researcher.submit(site.study.prepare, concurrency=1)
        assert asked.wait(30)
        erase(site, person)
        sent = len(site.model.requests)
        erased.set()
        assert preparing.result().ready == 0
    assert len(site.model.requests) == sent
    site.study.prepare()
    assert files_holding(site.folder, SECRET) == []


def test_an_erasure_waits_for_an_export_that_has_already_read_the_text(start):
    site = start()
    person = site.join()
    person.say(CONFESSION)
    with ThreadPoolExecutor(1) as tab:
        with erasure.results_lock(Database(site.folder)):
            leaving = tab.submit(person.post, "/withdraw")
            wait_for(lambda: person.get().status_code == 404)
            (site.folder / "export").mkdir()
            (site.folder / "export" / "late.csv").write_text(CONFESSION)
        leaving.result()
    assert files_holding(site.folder, SECRET) == []


def test_a_sweep_that_a_crash_cut_short_is_finished_by_the_next_command(start):
    site = start()
    person = site.join()
    person.say(CONFESSION)
    site.study.export()
    with Database(site.folder).writing() as db:
        erasure.withdraw(db, participants.named(db, person.id))
    assert files_holding(site.folder, SECRET)
    Study(site.folder)
    assert files_holding(site.folder, SECRET) == []


def test_rows_that_sqlite_has_moved_leave_no_copy(tmp_path):
    database, chance = Database(tmp_path), random.Random(0)
    database.create()
    with database.writing() as db:
        for _ in range(12):
            participants.invite(db)
        people = participants.everyone(db)
        for number in range(1, 60):
            for who in people:
                add_turn(db, who, ChatTurn(number, "", 0, f"said by {who.id} " * chance.randint(1, 20), None))
            for who in people:
                add_reply(db, who, number, f"said by {who.id} " * chance.randint(1, 120))
    for who in people:
        assert files_holding(tmp_path, f"said by {who.id}")
        with database.writing() as db:
            erasure.withdraw(db, who)
        erasure.sweep(database)
        assert files_holding(tmp_path, f"said by {who.id}") == []
