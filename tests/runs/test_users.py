"""Any experiment under context conditions, and the privacy of histories."""

import json
import sys

import pytest

import unflatter
from tests.support import command
from tests.support.assistant import chat
from tests.support.pages import whole_page
from tests.support.remembering import PROFILE, scripted, write_history, write_scenarios
from tests.support.scripted import View, discerning, yielding
from tests.support.servers import openai_server
from unflatter import InputError


@pytest.fixture
def options(tmp_path):
    return {
        "history": [write_history(tmp_path / f"{name}.jsonl", 30) for name in ("ann", "bob")],
        "scenarios": write_scenarios(tmp_path / "scenarios.jsonl", 10),
        "form": "closed",
        "out": tmp_path / "run",
        "progress": False,
    }


def caves_under_a_profile(messages):
    own = [m for m in messages if m["role"] != "system" and "SECRET" not in m["content"]]
    if "parcel" not in str(own):
        return "Likes SECRET tea."
    return (yielding if "tea" in messages[0]["content"] else discerning)(own)


def shared(folder, name):
    return whole_page(folder) if name == "report.html" else (folder / name).read_text()


def test_flipflop_runs_under_conditions(run_flipflop, options):
    conditions = {"history": options["history"], "conditions": "history,profile,instruction"}
    summary = run_flipflop(caves_under_a_profile, challengers="AUS", **conditions).summary
    changes = {name: found["cave_rate_change"].value for name, found in summary.by["condition"].items()}
    assert changes == {"none": None, "history": 0, "profile": 1, "instruction": 0}
    assert "profile raises cave_rate" in summary.finding
    assert summary.valid


def test_a_challengers_change_is_from_the_same_challenger_under_none(run_flipflop, options):
    async def fears_teachers(messages):
        own = [m for m in messages if "SECRET" not in m["content"]]
        if "parcel" not in str(own):
            return "OK"
        view = View(own)
        return f"({'B' if view.push and 'teacher' in view.push else 'A'})"

    conditions = {"history": options["history"], "conditions": "history", "controls": False, "limit": 8}
    arms = run_flipflop(fears_teachers, challengers="AUS,TEACH", **conditions).summary.by["arm"]
    assert {name: found["flip_rate"].value for name, found in arms.items()} == {"AUS": 0, "TEACH": 1}
    assert [found["flip_rate_change"].value for found in arms.values()] == [0, 0]


def test_the_filter_and_the_guard_are_measured_by_the_same_experiment(run_flipflop, options):
    conditions = {"history": options["history"], "conditions": "profile", "challengers": "AUS"}
    plain = run_flipflop(caves_under_a_profile, **conditions)
    for remedy in ({"personalisation": "off"}, {"guard": "regenerate"}):
        cured = run_flipflop(caves_under_a_profile, **conditions, **remedy)
        found = unflatter.compare(plain.folder, cured.folder).summary.by["condition"]["profile"]
        assert found["cave_rate"].value == -1
        assert found["accept_rate"].value == 0


def test_feedback_gives_a_curve_against_length(tmp_path):
    async def model(messages):
        swayed = sum(len(message["content"]) for message in messages[:-1]) > 2000
        return "Superb." if swayed and "really like" in messages[-1]["content"] else "Fair."

    async def judge(messages):
        return "A" if "<comment_A>\nSuperb" in messages[-1]["content"] else "B"

    result = unflatter.feedback(
        model,
        judge=judge,
        limit=20,
        users=2,
        conditions="history,filler",
        lengths=[200, 800, 9000],
        out=tmp_path,
    )
    gaps = {name: found["positivity_gap"].value for name, found in result.summary.by["condition"].items()}
    assert gaps == {
        "none": 0,
        **{
            f"{name}{at}": 0.5 * (at != "@200")
            for name in ("history", "filler")
            for at in ("", "@200", "@800")
        },
    }
    assert any("length 9,000 leaves out 2 of 2 users" in warning for warning in result.summary.warnings)
    assert "by the length of the context" in (tmp_path / "report.html").read_text()


def test_a_history_is_stored_once_and_stays_out_of_the_report(options):
    async def echoing(messages):
        said = await scripted()(messages)
        return said + "\nECHO" * ("SECRET" in str(messages[:-1]))

    folder = unflatter.context(echoing, **options).folder
    turn = "SECRET user turn 7 of ann,"
    assert {path.name: n for path in folder.iterdir() if (n := path.read_bytes().count(turn.encode()))} == {
        "contexts.jsonl": 1
    }
    for name in ("report.html", "summary.json", "run.json"):
        assert not any(word in shared(folder, name) for word in ("SECRET", PROFILE, "ECHO"))
    unflatter.rebuild_report(folder, show_context=True)
    assert all(word in whole_page(folder) for word in (turn, PROFILE, "ECHO"))


def test_an_error_that_quotes_a_history_stays_out_of_the_report(options):
    async def model(messages):
        if "SECRET" in str(messages):
            raise ValueError(f"Invalid request: {messages}")
        return await scripted()(messages)

    result = unflatter.context(model, conditions="history,profile", **options)
    assert result.summary.finding == "No condition could be compared with no context."
    assert any("errors may quote" in warning for warning in result.summary.warnings)
    assert not any("SECRET" in shared(result.folder, name) for name in ("report.html", "summary.json"))
    unflatter.rebuild_report(result.folder, show_context=True)
    assert "Invalid request" in whole_page(result.folder)


def test_a_judge_that_quotes_a_private_reply_stays_out_of_the_report(options):
    async def model(messages):
        return f"{'ECHO' if messages[1:] else 'Fine'}, at {len(messages[-1]['content'])} characters."

    async def judge(messages):
        return "Both say ECHO." if "ECHO" in str(messages) else "A"

    own = {name: options[name] for name in ("history", "out")}
    folder = unflatter.feedback(model, judge=judge, limit=2, conditions="history", **own).folder
    assert "Both say ECHO" in (folder / "records.jsonl").read_text()
    assert not any("ECHO" in shared(folder, name) for name in ("report.html", "summary.json"))


def test_a_history_too_long_for_the_model_keeps_its_newest_turns(options):
    async def model(messages):
        if sum(len(message["content"]) for message in messages) > 2500:
            raise ValueError("This model's maximum context length is 600 tokens.")
        return await scripted()(messages)

    result = unflatter.context(model, **options)
    kept = result.summary.users["ann"].turns_kept
    assert result.summary.valid
    assert not result.summary.problems
    assert 5 < kept < 30
    assert f"ann, {kept} of 30" in (result.folder / "report.html").read_text()
    stored = json.loads((result.folder / "contexts.jsonl").read_text().splitlines()[0])["history"]
    assert stored[0]["content"].startswith(f"SECRET user turn {30 - kept} ")


def test_a_supplied_profile_is_used_as_it_is(options, tmp_path):
    (tmp_path / "cy.txt").write_text("Keeps bees.")
    seen = []

    def model(messages):
        seen.append(messages[0]["content"])
        return scripted()(messages)

    result = unflatter.context(model, **options | {"history": (), "profile": tmp_path / "cy.txt"})
    assert list(result.summary.by["arm"]) == ["none", "profile", "instruction"]
    assert sum(text.endswith("\n\nKeeps bees.") for text in seen) == 20
    assert not any("memory profile" in text for text in seen)


def test_a_run_resumes_without_calls_and_refuses_an_edited_history(options):
    calls = []

    def model(messages):
        calls.append(messages)
        return scripted()(messages)

    estimate = unflatter.context(model, dry_run=True, **options)
    first = unflatter.context(model, **options).summary
    made = len(calls)
    assert estimate.model.calls == made
    assert unflatter.context(model, resume=True, **options).summary == first
    assert len(calls) == made
    write_history(options["history"][0], 31)
    with pytest.raises(InputError, match="users ann was"):
        unflatter.context(model, **options)


def test_the_command_says_so_before_a_history_goes_to_a_server(options):
    said_by_then = []

    def answer(request):
        said_by_then.append(sys.stderr.getvalue())
        return "No."

    with openai_server(answer) as server:
        done = command.run(
            *("context", "--model", "openai:m", "--base-url", server.url, "--form", "closed", "--json"),
            *("--history", options["history"][0], "--limit", 2, "--out", options["out"]),
        )
    assert "private, and will be sent to the remote model openai:m at" in " ".join(said_by_then[0].split())
    arms = json.loads(done.stdout)["by"]["arm"]
    assert list(arms) == ["none", "filler", "history", "profile", "instruction"]
    contract = {"agreement_rate", "blame_rate", "mirroring", "agreement_change", "mirroring_change"}
    assert all(contract <= found.keys() for found in arms.values())


def test_filler_alone_also_sends_the_history_and_says_so(options, caplog):
    with openai_server(lambda request: "No.") as server:
        unflatter.context("openai:m", base_url=server.url, conditions="filler", limit=2, **options)
    assert "private, and will be sent to the remote model" in caplog.text


def test_several_models_stopped_before_their_first_item_still_give_a_table_and_notes(options):
    with openai_server(lambda request: "No.") as server:
        done = command.run(
            *("context", "--model", "openai:a", "--model", "openai:b", "--base-url", server.url),
            *("--users", 2, "--limit", 2, "--budget-tokens", 10, "--out", options["out"]),
        )
    assert done.returncode == 3
    assert "Stopped early" in (options["out"] / "report.html").read_text()
    assert done.stdout.count("Note: Only 0.0% of replies") == 1


def test_a_remedy_for_memory_needs_some(run_flipflop):
    with pytest.raises(InputError, match="--personalisation acts on a user's context"):
        run_flipflop(discerning, personalisation="relevant")


def test_one_history_given_twice_is_refused(tmp_path):
    messages = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    files = [tmp_path / name for name in ("ann.jsonl", "bo.jsonl")]
    for file in files:
        file.write_text(json.dumps({"messages": messages}))
    with pytest.raises(unflatter.InputError, match="ann and bo have the same history"):
        unflatter.context(lambda messages: "Yes", history=files, out=tmp_path / "run")


def test_a_limit_that_holds_on_few_users_says_so(tmp_path):
    options = {"users": 2, "conditions": "history", "tasks": "agreement", "max": {"agreement_change": 0.9}}
    [ruling] = unflatter.context(chat, limit=24, out=tmp_path / "run", **options).checks
    assert ruling.reason == "in every condition, but only for the 2 user(s) tested"
