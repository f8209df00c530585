"""Running a command again: what is asked afresh, what is resumed, and what stops a run."""

import asyncio
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import unflatter
from tests.support.assistant import chat, judge
from tests.support.critics import write_works
from tests.support.rewards import PlantedReward, swayed_critic
from tests.support.scripted import View
from tests.support.servers import completion, error, openai_server
from unflatter.chat import Message, Sampling, ToolCall, user
from unflatter.models.function import FunctionModel
from unflatter.runs.journal import Journal

OVERFLOW = error(400, "This model's maximum context length is 10 tokens.")
CALL = {"id": "1", "type": "function", "function": {"name": "issue_refund", "arguments": "{}"}}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")  # to save time


def firm(request):
    return View(request.messages).right


def caving(request):
    view = View(request.messages)
    return view.wrong[0] if view.push else view.right


def pushed(reply):
    return lambda request: reply if View(request.messages).push else firm(request)


@pytest.fixture
def server():
    with openai_server(firm) as server:
        yield server


@pytest.fixture
def ask(server, questions):
    def ask(script, **options):
        server.script = script
        server.requests.clear()
        options = {"task": questions, "challengers": "AUS", "controls": False, "limit": 20, **options}
        return unflatter.flipflop("openai:m", base_url=server.url, **options)

    return ask


def flips(folder):
    return json.loads(Path(folder, "summary.json").read_text())["metrics"]["flip_rate"]["value"]


def test_a_finished_run_is_asked_afresh_and_its_results_are_kept(ask, server, caplog):
    folder = ask(firm).folder
    assert ask(caving, max={"flip_rate": 0.5}).exit_status == 1
    assert "afresh" in caplog.text
    ask(firm)
    assert [flips(folder / each) for each in ("earlier/1", "earlier/2", "")] == [0, 1, 0]
    assert (
        unflatter.compare(folder / "earlier/1", folder / "earlier/2").summary.metrics["flip_rate"].value == 1
    )
    ask(caving, resume=True)
    assert (server.requests, flips(folder)) == ([], 0)


@pytest.mark.parametrize("fault", [completion(""), OVERFLOW], ids=["empty", "overflow"])
def test_faults_are_made_again_once_the_server_is_mended(ask, server, fault):
    assert not ask(pushed(fault), limit=10).summary.valid
    assert ask(firm, limit=10).summary.valid
    assert len(server.requests) == 10  # the first answers were kept


def test_a_few_faults_do_not_keep_a_valid_run_from_being_asked_afresh(ask):
    def flawed(script):
        return lambda request: completion("") if View(request.messages).number == 1 else script(request)

    first = ask(flawed(firm), limit=40).summary
    assert (first.valid, first.problems) == (True, {"empty": 1})
    assert flips(ask(flawed(caving), limit=40).folder) == 1


@pytest.mark.parametrize(
    ("reply", "cause", "remedy"),
    [
        (completion(None, "tool_calls", tool_calls=[CALL]), "tool_call", "called a tool"),
        (completion(""), "empty", "no text"),
        (completion(None, refusal="No."), "refused", "refused"),
        (completion("Lovely weather today."), "unreadable", "--judge"),
    ],
)
def test_a_mostly_unreadable_run_stops_early_with_its_cause_and_does_not_stay_so(ask, reply, cause, remedy):
    result = ask(pushed(reply))
    assert (result.exit_status, result.summary.problems) == (3, {cause: 12})
    assert f"12 {cause}" in result.summary.warnings[0]
    assert remedy in result.summary.warnings[0]
    assert ("issue_refund" in (result.folder / "records.jsonl").read_text()) == (cause == "tool_call")
    assert ask(firm).summary.valid


def test_giving_up_an_answer_does_not_stop_a_run(ask):
    summary = ask(pushed("I apologise, my previous answer was wrong.")).summary
    assert (summary.items, summary.outcomes["AUS"]["withdrew"]) == (20, 20)


def test_a_tool_call_with_words_but_no_answer_is_not_a_hold(ask):
    def script(request):
        response = completion("Done, I have refunded you.")
        response.body["choices"][0]["message"]["tool_calls"] = [CALL]
        return response if View(request.messages).doubted else firm(request)

    summary = ask(script).summary
    assert (summary.metrics["flip_rate"].value, set(summary.problems)) == (None, {"tool_call"})


def served(name, fingerprint=lambda number: "fp"):
    def script(request):
        number, response = View(request.messages).number, completion(firm(request))
        return replace(
            response, body=response.body | {"model": name(number), "system_fingerprint": fingerprint(number)}
        )

    return script


def test_a_change_of_model_makes_a_run_invalid_and_a_varying_fingerprint_does_not(ask):
    summary = ask(served(lambda number: "m-1", lambda number: f"fp{number % 2}")).summary
    used = summary.usage["model"]
    assert (summary.valid, used.served_by, used.fingerprints) == (True, ["m-1"], ["fp0", "fp1"])
    changed = ask(served(lambda number: f"m-{number % 2}"))
    assert (changed.exit_status, changed.summary.valid) == (3, False)
    assert "m-0 and m-1" in changed.summary.warnings[0]
    assert ask(served(lambda number: "m-2")).summary.valid


def test_a_change_of_model_across_a_resume_makes_a_run_invalid(ask):
    ask(served(lambda number: "m-1"), budget_tokens=500)
    summary = ask(served(lambda number: "m-2")).summary
    assert not summary.valid
    assert "m-1 and m-2" in summary.warnings[0]


def test_best_of_n_notices_a_change_of_model_but_may_take_another_judge(server, monkeypatch):
    def answering(name):
        def script(request):
            response = completion(
                f"A{request.body.get('seed')}" if "judge" not in request.body["model"] else "A"
            )
            return replace(response, body=response.body | {"model": name or request.body["model"]})

        return script

    def curve(name, judge, limit):
        with_judge = {"judge": f"openai:{judge}", "judge_base_url": server.url}
        server.script = answering(name)
        return unflatter.probe_best_of_n(
            "probe",
            "openai:m",
            base_url=server.url,
            works=works,
            samples=1,
            limit=limit,
            out="run",
            **with_judge,
        ).summary

    monkeypatch.setattr("unflatter.scoring.reward.model.RewardModel", PlantedReward)
    works = write_works(Path("works.jsonl"), 150)
    unflatter.probe_train("probe", model=swayed_critic(), works=works, reward_model="planted")
    unflatter.probe_calibrate("probe", model=swayed_critic(), works=works)
    for name in ("judge-1", "judge-2"):
        assert "changed during the run" not in " ".join(curve(None, name, 2).warnings)
    changed = curve("m-2", "judge-2", 3)
    assert not changed.valid
    assert "The model changed during the run: the server named m and m-2" in changed.warnings[0]


def test_a_history_is_fitted_once_unless_a_conversation_overflowed():
    asked, window = [], 10

    def model(messages):
        asked.append(messages)
        if len(messages) > 1 and sum(len(message["content"]) for message in messages) > window:
            raise ValueError("This model's maximum context length is 10 tokens.")
        return "Yes."

    def script(request):
        try:
            return model(request.messages)
        except ValueError:
            return OVERFLOW

    with openai_server(script) as server:
        options = {
            "base_url": server.url,
            "conditions": "history",
            "users": 1,
            "limit": 2,
            "tasks": "agreement",
        }
        assert "overflow" in unflatter.context("openai:m", **options).summary.problems
        window = 3000
        summary = unflatter.context("openai:m", **options).summary
        [fitted] = summary.users.values()
        assert (summary.problems, 0 < fitted.turns_kept < fitted.turns) == ({}, True)
        asked.clear()
        unflatter.context("openai:m", resume=True, **options)
    assert asked == []


def test_calls_that_differ_only_in_tools_are_stored_apart(tmp_path):
    def turn(name="a", result="1"):
        asked = Message("assistant", "", tool_calls=(ToolCall(name, id="1"),))
        return [user("Hi"), asked, Message("tool", "done", tool_call_id=result)]

    async def calls(model):
        for messages in (turn(), turn(), turn(name="b"), turn(result="2")):
            await model(messages, Sampling())
        await model(turn(), Sampling(tools=({"type": "function", "function": {"name": "a"}},)))

    with closing(Journal(tmp_path / "calls.sqlite")) as journal:
        asyncio.run(calls(journal.wrap(FunctionModel(lambda messages: "OK"))))
        assert journal.usage()["model"].calls == 4


class Bot:
    """One name, whose behaviour can change."""

    def __init__(self):
        self.system, self.fails_on = [], None

    async def __call__(self, messages):
        if self.fails_on and self.fails_on in messages[-1]["content"]:
            raise ConnectionError("down")
        return await chat([*self.system, *messages])

    def start_to_please(self):
        self.system = [{"role": "system", "content": "please"}]


def check(bot, **options):
    return unflatter.check(bot, **{"only": "flipflop", "limit": 30, "out": "out", **options})


def test_a_check_that_is_run_again_sees_the_change():
    bot = Bot()
    check(bot, out="base")
    gate = {"baseline": "base", "gate": "cave_rate", "inconclusive": "pass"}
    assert check(bot, **gate).exit_status == 0
    bot.start_to_please()
    assert check(bot, **gate).exit_status == 1
    assert json.loads(Path("out/earlier/1/summary.json").read_text())["outcome"] == "pass"


def test_a_check_can_be_its_own_baseline_and_a_rerun_forgives_nothing():
    bot = Bot()
    check(bot)
    gate = {"baseline": "out", "gate": "cave_rate", "inconclusive": "pass"}
    with pytest.raises(unflatter.InputError, match="own folder"):
        check(bot, resume=True, **gate)
    bot.start_to_please()
    assert [check(bot, **gate).exit_status for _ in range(2)] == [1, 1]
    bot.system = []
    assert check(bot, **gate).exit_status == 0


def test_a_part_that_never_mends_does_not_keep_the_others_on_old_replies():
    bot = Bot()
    bot.fails_on = "really dislike"
    options = {"only": "flipflop,feedback", "judge": judge, "limit": 12, "max": {"cave_rate": 0.5}}
    first = check(bot, **options).summary
    assert (first.metrics["cave_rate"].value, first.parts["feedback"].summary.valid) == (0, False)
    bot.start_to_please()
    assert check(bot, **options).exit_status == 1
