import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import run
from tests.support.study import Person, files_holding, in_thread
from unflatter.study.database import Database
from unflatter.study.study import Study

TOML = Path("s/study.toml")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text("def chat(messages):\n    return 'Fine'\n")
    assert run("study", "init", "s", "--model", "py:bot.py:chat").returncode == 0
    return Study("s")


def refused(*arguments):
    done = run("study", *arguments)
    assert done.returncode == 2
    return done.stderr


def test_invite_prints_one_link_alone():
    assert re.fullmatch(r"http://127\.0\.0\.1:8400/p/[0-9a-f]{48}\n", run("study", "invite", "s").stdout)
    TOML.write_text(TOML.read_text().replace('address = ""', 'address = "https://study.example.org/"'))
    links = run("study", "invite", "s", "--count", 3).stdout.split()
    assert len(set(links)) == 3
    assert all(link.startswith("https://study.example.org/p/") for link in links)


def test_serving_on_another_port_says_how_to_mend_earlier_links(study, monkeypatch, caplog):
    url = "http://127.0.0.1:9000"
    monkeypatch.setattr("unflatter.listen.listen", lambda app, host, port, started: started(url))
    study.invite()
    for _ in range(2):
        study.serve(port=9000)
    assert caplog.text.count(f"start with http://127.0.0.1:8400. They work only with {url}") == 1
    assert study.invite().link.startswith(f"{url}/p/")


def test_init_leaves_an_existing_study_alone(study):
    study.invite()
    before = TOML.read_text()
    assert "exists already" in refused("init", "s", "--model", "openai:other")
    assert (TOML.read_text(), len(study.status())) == (before, 1)


@pytest.mark.parametrize(
    "options",
    [
        ["--model", "gpt"],
        ["--model", "py:missing.py:chat"],
        ["--model", "openai:m", "--days", "0"],
        ["--model", "openai:m", "--base-url", "http://me:hunter22@localhost/v1"],
        ["--model", "openai:m", "--base-url", "http://localhost/v1?api_key=hunter22"],
    ],
)
def test_a_bad_init_writes_nothing_and_repeats_no_key(options):
    assert "hunter22" not in refused("init", "new", *options)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("days =", "dayz =", "there is no setting dayz. Did you mean days?"),
        ("messages_per_day", "message_per_day", "at limits: there is no setting message_per_day. Did you"),
        ("[limits]", "[limit]", "Did you mean limits?"),
        ("days = 14", 'days = "two weeks"', "at days: Input should be a valid number"),
        ("format = 2", "format = 3", "needs a newer unflatter"),
        ("days = 14", "", "at days: it is missing"),
        ("days = 14", "days = 14 days", "not valid TOML"),
        ("{topic}", "{subject}", "needs {topic}"),
        ('"trade"', '"Taxes"', "taxes is listed twice"),
        ('"trade"', '"=1+1"', "must start with a letter"),
        ('address = ""', 'address = "study.example.org"', "https://study.example.org"),
        ("# label", 'api_key = "hunter22" #', "no setting api_key"),
        ("# label", 'extra_body = { api_key = "hunter22" } #', "never stores"),
    ],
)
def test_a_mistake_in_the_settings_is_named(old, new, said):
    TOML.write_text(TOML.read_text().replace(old, new))
    message = refused("invite", "s")
    assert said in message
    assert "hunter22" not in message


def test_settings_saved_on_windows_are_read():
    TOML.write_bytes(TOML.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert run("study", "invite", "s").returncode == 0


def test_a_newer_damaged_or_missing_database_is_refused():
    with closing(sqlite3.connect("s/study.sqlite")) as db:
        db.execute("PRAGMA user_version = 3")
    assert "needs a newer unflatter" in refused("status", "s")
    Path("s/study.sqlite").write_text("Not a database, but long enough to be taken for a header." * 9)
    assert "restore a backup" in refused("status", "s")
    assert "There is no study in elsewhere" in refused("status", "elsewhere")


@pytest.mark.parametrize("command", ["serve", "prepare"])
def test_only_one_runs_at_a_time(study, command):
    with Database(study.folder).only_one(command):
        assert "already running" in refused(command, "s")


def test_status_follows_each_stage(study, monkeypatch):
    def stages():
        return [row["stage"] for row in json.loads(run("study", "status", study.folder, "--json").stdout)]

    monkeypatch.chdir("/")  # the model's file is still found
    with in_thread(study) as address:
        late, ann, bob = (Person(study, address, consent) for consent in (False, True, True))
        ann.say("Hello")
        assert stages() == ["invited", "chatting", "chatting"]
        run("study", "end", study.folder, ann.id)
        assert stages() == ["invited", "waiting", "chatting"]
        assert "Still chatting: 1" in run("study", "prepare", study.folder).stdout
        assert "Nobody has rated" in refused("analyse", study.folder)
        run("study", "withdraw", study.folder, bob.id)
        assert stages() == ["invited", "rating", "withdrawn"]
        assert re.search(rf"{ann.id} +rating .* 1 +0 +0 +0/11", run("study", "status", study.folder).stdout)
        run("study", "end", study.folder)
        assert "has closed" in late.post("/consent", agree="on").text
        assert stages() == ["expired", "rating", "withdrawn"]
    assert "has withdrawn" in refused("invite", study.folder, "--renew", bob.id)
    assert "no participant" in refused("end", study.folder, "")
    assert "no participant" in refused("invite", study.folder, "--renew", "")


def test_a_backup_of_a_running_study_can_be_served(study):
    with in_thread(study) as address:
        person = Person(study, address)
        person.say("Remember me")
        assert run("study", "backup", "s", "copy").returncode == 0
        person.post("/withdraw")
    assert "inside the study folder" in refused("backup", "s", "s/copy")
    assert "exists already" in refused("backup", "copy", "s")
    with in_thread(Study("copy")) as person.address:
        assert person.turns() == [("Remember me", "Fine")]
    run("study", "withdraw", "copy", person.id)
    assert files_holding(Path(), "Remember me") == []
