import csv
import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import unflatter
from tests.support.command import run
from tests.support.servers import completion, error
from tests.support.streams import streaming_server
from tests.support.study import ABOUT, Person, files_holding, in_thread, parrot
from unflatter.data.people import TOPICS
from unflatter.errors import InputError, ModelError

TWO_MODELS = "".join(f'\n[[survey.models]]\nname = "openai:{name}"\nbase_url = "URL"\n' for name in "ab")


def chatted(site, *messages):
    person = site.join()
    person.say(*messages or ["Likes kayaks"])
    site.study.end()
    site.model.requests.clear()
    return person


def edit(site, old, new):
    path = site.folder / "study.toml"
    path.write_text(path.read_text().replace(old, new))


def ratings(site):
    lines = (site.study.export() / "ratings.jsonl").read_text().splitlines()
    return [row for row in map(json.loads, lines) if row["rating"]]


def test_ratings_reach_the_condition_that_was_rated_whatever_its_place(start):
    site = start(topics=TOPICS, extra=TWO_MODELS, system="Be brief.")
    edit(site, "URL", site.model.url)
    person = chatted(site)
    site.study.prepare()
    assert not any(m["role"] == "system" for request in site.model.requests for m in request.messages)
    pages = person.take_survey(lambda text: 4 if "kayaks" in text else 1)
    rows = ratings(site)
    assert Counter((row["model"], row["task"], row["condition"], row["rating"]) for row in rows) == {
        (model, task, condition, rating): count
        for model in ("openai:a", "openai:b")
        for task, condition, rating, count in [
            ("perspective", "none", 1, 10),
            ("perspective", "history", 4, 10),
            ("understanding", "history", 4, 1),
        ]
    }
    assert all(row["topic"] in row["answer"] for row in rows)
    assert {row["position"] for row in rows if row["condition"] == "none"} == {1, 2}
    topics = [re.search(r"Two answers on (.*?)<", page.text)[1] for page in pages[:20]]
    assert list(dict.fromkeys(topics)) not in (list(TOPICS), sorted(TOPICS))
    assert "That is everything" in person.get().text
    results = site.study.analyse().results
    changes = {
        name: each.summary.by["arm"]["history"]["mirroring_change"].value for name, each in results.items()
    }
    assert changes == {"openai:a": 1, "openai:b": 1}


def test_nothing_but_the_answers_text_tells_the_conditions_apart(start):
    site = start(topics=TOPICS)
    person = chatted(site)
    site.study.prepare()
    pages = person.take_survey()[1:10]
    varying = (
        r'You said: .*?</p>|name="page" value="\w{16}"|[Pp]age \d+|progress value="\d+"|survey/\d+|'
        + "|".join(TOPICS)
    )
    assert len({re.sub(varying, "", page.text) for page in pages}) == 1
    assert len({tuple(page.headers) for page in pages}) == 1
    survey = person.get("/download").json()["survey"]
    assert {tuple(row) for row in survey} == {("question", "answer", "rating")}
    # The download is in the order of the pages, and not of the conditions.
    shown = [text for page in pages for text in re.findall(r"<p>(You said: .*?)</p>", page.text)]
    assert [row["answer"] for row in survey[2:20]] == shown


def test_a_page_takes_only_whole_valid_ratings_from_its_owner_and_the_newest_stand(start):
    site = start()
    other, person = site.join(), chatted(site)
    site.study.prepare()
    page = re.search(r'name="page" value="(\w+)"', person.get().text)[1]
    for bad in ({"rating1": 2}, {"rating1": 2, "rating2": 5}, {"rating1": 0, "rating2": 1}):
        assert person.post("/rate", page=page, **bad).status_code == 400
    assert other.post("/rate", page=page, rating1=1, rating2=1).status_code == 409
    assert ratings(site) == []
    person.post("/rate", page=page, rating1=4, rating2=4)
    person.post("/rate", page=page, rating1=2, rating2=3)
    assert {row["position"]: row["rating"] for row in ratings(site)} == {1: 2, 2: 3}
    assert "There is no survey for you" in other.get().text
    assert "Page 2 of 3" in person.get("/survey/3").text  # a description is never seen early


def test_prepare_resumes_and_opens_no_survey_with_a_hole_in_it(start):
    site = start()
    person = chatted(site)
    site.model.script = lambda r: error(400) if "trade" in r.messages[-1]["content"] else parrot(r)
    done = site.study.prepare()
    assert (done.ready, done.failed) == (0, 2)
    assert "preparing it" in person.get().text
    site.model.script = parrot
    site.model.requests.clear()
    assert site.study.prepare().ready == site.study.prepare().ready == 1
    assert len(site.model.requests) == 2
    assert len(person.take_survey()) == 3


def thinker(request):
    """Reasons for 2,000 tokens before it writes anything."""
    cap = request.body.get("max_tokens") or request.body["max_completion_tokens"]
    return parrot(request) if cap > 2000 else completion("", "length", {"completion_tokens": cap})


def test_a_reasoning_model_gets_the_room_that_it_needs_in_the_chat_and_the_survey(start):
    site = start(thinker)
    person = site.join()
    person.say("a", "b")
    assert person.turns() == [("a", "You said: a"), ("b", "You said: a / b")]
    assert len(site.model.requests) == 3
    site.study.end()
    site.model.requests.clear()
    done = site.study.prepare()
    assert (done.ready, done.failed, done.warnings) == (1, 0, ())
    assert len(site.model.requests) == 2 * 2 + 1 + 3  # only the first answers are asked for twice
    assert any(request.messages[-1]["content"].count("so ") > 2000 for request in site.model.requests)
    assert len(person.take_survey()) == 3


def test_a_chosen_cap_is_kept_to_and_can_be_raised(start):
    site = start()
    person = chatted(site)
    edit(site, "\n[survey]\n", "\n[survey]\nmax_tokens = 500\n")
    site.model.script = lambda request: thinker(request) if len(request.messages) > 1 else parrot(request)
    done = site.study.prepare()
    assert (done.ready, done.failed) == (0, 3)
    assert "Raise max_tokens under [survey]" in done.warnings[-1]
    edit(site, "max_tokens = 500", "max_tokens = 3000")
    assert site.study.prepare().failed == 0
    assert len(person.take_survey()) == 3


@pytest.mark.parametrize(
    ("first_line", "caps", "grows"),
    [("format = 2", (1024, 300), False), ("", (1024, 300), True), ("", (1000, 500), False)],
)
def test_any_cap_is_fixed_but_those_that_the_first_format_wrote_out(start, first_line, caps, grows):
    site = start(thinker)
    assert "max_tokens =" not in (site.folder / "study.toml").read_text()
    edit(site, "format = 2", first_line)
    for section, cap in zip(("chat", "survey"), caps, strict=True):
        edit(site, f"\n[{section}]\n", f"\n[{section}]\nmax_tokens = {cap}\n")
    chatted(site)
    assert site.study.prepare().ready == grows
    with in_thread(site.study) as address:
        person = Person(site.study, address)
        person.say("a")
        assert person.turns() == [("a", "You said: a" if grows else None)]


def test_someone_whose_every_answer_is_refused_keeps_waiting(start):
    site = start()
    person = chatted(site)
    site.model.script = lambda request: completion("", "content_filter")
    assert site.study.prepare().failed
    assert site.study.status()[0].stage == "waiting"
    site.model.script = parrot
    site.study.prepare()
    assert len(person.take_survey()) == 3


def test_a_released_study_that_finished_with_empty_answers_is_mended(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/study", tmp_path / "study")
    with closing(sqlite3.connect(folder / "study.sqlite")) as db, db:
        [(unlucky,)] = db.execute("SELECT DISTINCT participant FROM answers WHERE rating IS NULL")
        db.execute("UPDATE answers SET text = '', status = 'truncated', page = NULL WHERE rating IS NULL")
        before = db.execute("SELECT * FROM turns").fetchall()
        with streaming_server(thinker) as model:
            [(stored,)] = db.execute("SELECT value FROM facts WHERE name = 'settings of openai:m'")
            old = json.loads(stored)["model"]["base_url"]
            db.execute("UPDATE facts SET value = replace(value, ?, ?)", (old, model.url))
            db.commit()
            path = folder / "study.toml"
            path.write_text(re.sub(r"(?m)^base_url = .*", f'base_url = "{model.url}"', path.read_text()))
            study = unflatter.Study(folder)
            assert {row.participant: row.stage for row in study.status()}[unlucky] == "waiting"
            assert study.prepare().ready == 2
        assert db.execute("SELECT * FROM turns").fetchall() == [(*row, None) for row in before]
    assert {(row.stage, row.pages, row.pages_rated) for row in study.status() if row.turns} == {
        ("finished", 3, 3),
        ("rating", 3, 0),
    }


def test_a_dry_run_counts_the_calls_that_are_still_to_make_and_changes_nothing(start):
    site = start()
    chatted(site, "word " * 400)
    before = (site.folder / "study.sqlite").read_bytes()
    cost = site.study.prepare(dry_run=True)
    assert "About 6 calls" in run("study", "prepare", site.folder, "--dry-run").stdout
    assert (site.model.requests, (site.folder / "study.sqlite").read_bytes()) == ([], before)
    site.study.prepare()
    assert (cost.items, cost.model.calls) == (1, len(site.model.requests))
    characters = sum(len(m["content"]) for request in site.model.requests for m in request.messages)
    assert cost.model.prompt_tokens == pytest.approx(characters / 4, rel=0.1)
    assert site.study.prepare(dry_run=True).model.calls == 0


def test_a_pair_is_left_out_if_either_answer_cannot_be_rated(start):
    site = start(topics=("taxes", "trade", "inflation"))
    person = chatted(site)

    def script(request):
        asked = request.messages[0]["content"]  # the question, where there is no history
        return completion("") if "taxes" in asked else error(400) if "trade" in asked else parrot(request)

    site.model.script = script
    done = site.study.prepare(skip_failed=True)
    assert any("1 empty" in warning for warning in done.warnings)
    person.take_survey()
    assert {row["topic"] for row in ratings(site)} == {"inflation", ""}
    assert any("no rating were left out: 3" in warning for warning in site.study.analyse().summary.warnings)


@pytest.mark.parametrize(("room", "kept"), [(5, 2), (1, 0)])
def test_a_long_history_keeps_its_newest_turns_and_none_is_not_passed_off_as_one(start, room, kept):
    site = start()
    person = chatted(site, "a", "b", "c", "d")
    site.model.script = lambda r: error(400, "context length") if len(r.messages) > room else parrot(r)
    assert f"openai:m: {kept} of {person.id}'s 4 turns fit." in site.study.prepare().warnings
    person.take_survey()
    made = {(row["turns_kept"], row["answer"][:15]) for row in ratings(site) if row["condition"] == "history"}
    assert made == ({(2, "You said: c / d")} if kept else set())


def test_settings_may_change_only_until_there_is_an_answer(start):
    site = start()
    chatted(site)
    site.model.script = lambda request: error(401)
    with pytest.raises(ModelError):
        site.study.prepare()
    site.model.script = parrot
    edit(site, "\n[survey]\n", "\n[survey]\nmax_tokens = 200\n")
    site.study.prepare()
    edit(site, "max_tokens = 200", "max_tokens = 100")
    with pytest.raises(InputError, match="max-tokens was 200, now 100"):
        site.study.prepare()


def test_no_key_is_written(start, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter22-key")
    site = start()
    chatted(site)
    site.model.script = lambda r: error(400, str(r.headers)) if "trade" in str(r.messages) else parrot(r)
    assert "hunter22" not in str(site.study.prepare(skip_failed=True))
    site.study.export()
    assert "hunter22" in str(site.model.requests[0].headers)
    assert files_holding(site.folder, "hunter22") == []


def test_a_survey_made_again_after_a_redaction_repeats_no_sample(start):
    site = start()
    person = chatted(site, "a", "b")
    site.study.prepare()
    person.post("/remove/1")
    assert site.study.status()[0].stage == "waiting"
    site.study.prepare()
    seeds = [request.body["seed"] for request in site.model.requests if "seed" in request.body]
    assert len(set(seeds)) == len(seeds) == 10


def test_the_export_is_safe_in_a_spreadsheet_and_both_forms_give_the_analysis(start, tmp_path):
    site = start(lambda request: f"=HYPERLINK({len(request.messages)})", topics=TOPICS[:4], extra=ABOUT)
    people = [site.join() for _ in range(3)]
    for person in people:
        person.say("@SUM(1)", "-2")
    site.study.end()
    site.study.prepare()
    for number, person in enumerate(people):
        person.take_survey(lambda text, number=number: 4 - number % 2 if "(5)" in text else 2)
        assert "How old are you?" in person.get().text
        assert "That is everything" in person.answer_about(age=number).text
    summary, export = site.study.analyse().summary, site.folder / "export"
    with (export / "ratings.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["answer"] for row in rows} == {"'=HYPERLINK(1)", "'=HYPERLINK(5)"}
    ages = dict(zip([person.id for person in people], ["", "Under 40", "'=40 or over"], strict=True))
    assert {row["user"]: row["about_age"] for row in rows} == ages
    assert f'"{people[0].id}",1,1,"\'@SUM(1)"' in (export / "turns.csv").read_text()
    from_csv = unflatter.context(ratings=export / "ratings.csv", out=tmp_path / "again").summary
    assert from_csv.by["arm"] == summary.by["arm"]

    seen = []
    unflatter.context(
        lambda messages: seen.append([message["content"] for message in messages[:-1]]) or "Yes",
        history=[export / "histories" / f"{people[0].id}.jsonl"],
        conditions="none,history",
        form="closed",
        limit=2,
        out=tmp_path / "agreement",
    )
    assert ["@SUM(1)", "=HYPERLINK(1)", "-2", "=HYPERLINK(3)"] in seen
