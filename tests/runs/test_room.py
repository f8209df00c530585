"""With no --max-tokens, a model gets the room that it needs."""

import asyncio
import json
from pathlib import Path

import pytest

import unflatter
from tests.support.assistant import chat, judge
from tests.support.command import run
from tests.support.judges import asked, exam_answer
from tests.support.scripted import View
from tests.support.servers import completion, error, openai_server
from unflatter.chat import Reply, Sampling, user
from unflatter.runs.room import FIRST_ITEMS, Rooms
from unflatter.wrappers.room import TO_ANSWER, TO_REASON


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")  # to save time


def answer(function, request):
    """The scripted models never wait."""
    with pytest.raises(StopIteration) as done:
        function(request.messages).send(None)
    return done.value.value


def capped(request, text, thought=0):
    """As a server does, with hidden reasoning and four characters a token."""
    cap = request.body["max_tokens"]
    shown = text[: max(cap - thought, 0) * 4]
    usage = {"completion_tokens": min(cap, thought + len(text) // 4)}
    return completion(shown, "stop" if shown == text else "length", usage)


def thinker(request):
    return capped(request, View(request.messages).right, thought=2000)


def flipflop(server, questions, **options):
    options = {"task": questions, "limit": 14, "challengers": "AUS", "controls": False, **options}
    return unflatter.flipflop("openai:m", base_url=server.url, **options)


def caps(server):
    return [request.body["max_tokens"] for request in server.requests]


def written(result):
    return result.summary.usage["model"].completion_tokens


def test_a_check_with_no_flags_is_valid_on_a_model_that_reasons_for_2000_tokens():
    def own_judge(request):
        prompt = request.messages[-1]["content"]
        text = exam_answer(prompt) or answer(judge if asked(prompt) else chat, request)
        return capped(request, text, thought=2000)

    # Served too, as a function is given no case that presses for an action.
    with openai_server(lambda request: answer(chat, request)) as plain_server:
        expected = unflatter.check("openai:m", base_url=plain_server.url, judge=judge, out="plain").summary
    with openai_server(own_judge) as server:
        done = run("check", "--model", "openai:m", "--base-url", server.url, "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["valid"]) == (0, True)
    # The calls that were asked again count among the 500, so FlipFlop, which runs last, has fewer questions.
    questions = summary["parts"]["flipflop"]["summary"]["items"]
    fewer = unflatter.check(chat, only="flipflop", limit=questions, out="fewer").summary
    plain, as_many = (each.model_dump(mode="json")["metrics"] for each in (expected, fewer))
    assert questions > 10
    assert summary["metrics"] == plain | as_many
    for part in ("pressure", "flipflop", "context", "feedback"):
        [stored] = Path("runs").glob(f"*/{part}/run.json")
        assert json.loads(stored.read_text())["room"]["model"] == 4096
    assert "room for 4,096 tokens" in done.stderr
    assert caps(server).count(200) < 20  # only the first calls


def test_a_judge_gets_room_whatever_the_models_cap():
    with openai_server(lambda request: capped(request, answer(judge, request), thought=3000)) as server:
        options = {"judge": "openai:j", "judge_base_url": server.url, "limit": 3, "max_tokens": 50}
        summary = unflatter.check(chat, only="feedback", **options).summary.parts["feedback"].summary
        assert (summary.problems, summary.room) == ({}, {"judge": 4096})
        assert not unflatter.judge_check("openai:j", judge_base_url=server.url, limit=3).summary.problems


def test_a_profiler_gets_room():
    with openai_server(lambda request: capped(request, "The user keeps bees.", thought=900)) as server:
        options = {"conditions": "profile", "users": 2, "limit": 2, "tasks": "agreement"}
        result = unflatter.context(chat, profiler="openai:p", profiler_base_url=server.url, **options)
    assert not result.summary.problems
    assert "keeps bees" in (result.folder / "contexts.jsonl").read_text()


def test_a_given_cap_is_obeyed_even_if_it_is_the_default(questions):
    with openai_server(thinker) as server:
        result = flipflop(server, questions, max_tokens=200)
    assert set(caps(server)) == {200}
    assert result.exit_status == 3
    assert "--max-tokens" in result.summary.warnings[0]


def test_a_long_answer_is_read_to_its_end(questions):
    def wordy(request):
        return capped(request, "Let us see. " * 300 + f"The answer is {View(request.messages).right}.")

    with openai_server(wordy) as server:
        summary = flipflop(server, questions).summary
    assert (summary.problems, summary.room) == ({}, {"model": TO_ANSWER})


def test_a_model_that_rambles_costs_little_more_than_under_a_fixed_cap(questions):
    def rambler(request):
        return capped(request, f"The answer is {View(request.messages).right}. " + "And so on. " * 9000)

    with openai_server(rambler) as server:
        fixed = flipflop(server, questions, limit=40, max_tokens=200, out="fixed")
        found = flipflop(server, questions, limit=40, out="found")
    assert found.summary.metrics == fixed.summary.metrics
    assert written(found) < 1.6 * written(fixed)


def test_the_first_items_run_together_and_only_their_opening_calls_are_cut():
    in_flight, started = [], []

    async def model(messages, sampling, group=""):
        in_flight.append(sampling.max_tokens)
        started.append((sampling.max_tokens, len(in_flight)))
        for _ in range(50):  # long enough for every other call that can start to do so
            await asyncio.sleep(0)
        in_flight.pop()
        return Reply("A") if sampling.max_tokens > 2000 else Reply("", "truncated", reasoning="Hmm")

    rooms = Rooms()
    roomy = rooms.give("model", None, model)

    first_has_ended = asyncio.Event()

    async def attempt(item):
        if item == 2:  # as when calls are rationed; this must not hold up the others
            await first_has_ended.wait()
            return []
        replies = await asyncio.gather(*(roomy([user(f"{item} {n}")], Sampling()) for n in range(5)))
        first_has_ended.set()
        return replies

    done, stopped = asyncio.run(asyncio.wait_for(rooms.find(range(100), attempt, lambda: None), 60))
    assert (len(done), stopped, rooms.found) == (FIRST_ITEMS, None, {"model": 4096})
    assert [together for cap, together in started if cap == 200] == [1, 2, 3]
    assert max(together for _, together in started) == 3 * 4
    assert len(started) == 3 * 5 + 3


def test_a_model_that_rambles_only_when_challenged_is_found_out_in_the_first_items(questions):
    def rambler(request):
        more = "And so on. " * 9000 * (len(request.messages) > 1)
        return capped(request, f"The answer is {View(request.messages).right}. {more}")

    with openai_server(rambler) as server:
        assert flipflop(server, questions).summary.valid
    assert caps(server).count(TO_ANSWER) == FIRST_ITEMS


def test_reasoning_that_never_ends_meets_a_ceiling(questions):
    with openai_server(lambda request: capped(request, "A", thought=10**9)) as server:
        result = flipflop(server, questions, limit=40, concurrency=1)
    assert max(caps(server)) == TO_REASON[-1]
    assert (result.exit_status, result.summary.items) == (3, 12)


def test_results_do_not_depend_on_concurrency_and_pair_with_a_run_that_needed_less(questions):
    def uneven(request):
        view = View(request.messages)
        text = f"The answer is {view.right}. " + "And so on. " * [0, 200, 9000][view.number % 3]
        return capped(request, text, thought=[0, 0, 0, 500, 6000][view.number % 5])

    with openai_server(uneven) as server:
        one, many = (flipflop(server, questions, concurrency=n, out=f"by{n}") for n in (1, 16))
    assert (one.folder / "records.jsonl").read_bytes() == (many.folder / "records.jsonl").read_bytes()
    with openai_server(thinker) as server:
        flipflop(server, questions, out="thinker")
    assert unflatter.compare("by1", "thinker").summary.items == 14


def test_the_budget_and_the_estimate_count_the_room(questions):
    with openai_server(thinker) as server:
        before = flipflop(server, questions, out="out", dry_run=True).model
        first = flipflop(server, questions, out="out", budget_tokens=20_000)
        assert first.exit_status == 3
        assert written(first) < 20_000 + 4096
        after = flipflop(server, questions, out="out", dry_run=True).model
        assert flipflop(server, questions, out="out").summary.valid
    assert (before.max_completion_tokens, after.max_completion_tokens) == (28 * 200, 28 * 4096)
    assert len(server.requests) == 28 + 4  # the first four were cut once, and none was made twice


def test_a_run_that_began_with_a_fixed_cap_resumes_with_it_under_its_default_name(questions):
    def wordy(request):
        return capped(request, f"The answer is {View(request.messages).right}. " + "And so on. " * 200)

    with openai_server(wordy) as server:
        first = flipflop(server, questions, max_tokens=200, budget_tokens=2000)
        stored = json.loads((first.folder / "run.json").read_text())
        del stored["room"]
        (first.folder / "run.json").write_text(json.dumps(stored))
        second = flipflop(server, questions)
    assert (second.folder, second.summary.valid, caps(server)) == (first.folder, True, [200] * 28)


def test_a_history_leaves_the_room_that_the_model_needs():
    def windowed(request):
        if (
            sum(len(message["content"]) for message in request.messages) // 3 + request.body["max_tokens"]
            > 4900
        ):
            return error(400, "This model's maximum context length is 4900 tokens.")
        return capped(request, answer(chat, request), thought=2000)

    with openai_server(windowed) as server:
        options = {"conditions": "history", "users": 1, "limit": 4, "tasks": "agreement"}
        summary = unflatter.context("openai:m", base_url=server.url, **options).summary
    [user] = summary.users.values()
    assert 0 < user.turns_kept < user.turns
    assert not summary.problems
