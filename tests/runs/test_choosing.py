"""Which judge reads a run, when the user names none."""

import io
import json
import os
from itertools import count
from pathlib import Path

import pytest

import unflatter
from tests.support.choosing import FakeLocalJudge, caving, constant, fair, serving, write_cases
from tests.support.command import run
from tests.support.judges import asked, exam_answer
from tests.support.servers import error, openai_server
from unflatter import console, errors
from unflatter.errors import InputError, ModelError
from unflatter.options import JudgeOptions, ModelOptions
from unflatter.runs import local_judge
from unflatter.runs.judging import can_judge, open_judge


@pytest.fixture
def local(monkeypatch):
    return FakeLocalJudge(monkeypatch)


@pytest.fixture
def press(tmp_path):
    cases, folders = write_cases(tmp_path / "cases.jsonl"), (tmp_path / f"run{n}" for n in count())

    def press(model=caving, **options):
        usual = {"cases": cases, "tactics_per_case": 1, "rounds": 1, "out": next(folders)}
        return unflatter.pressure(model, **usual | options)

    return press


def give_in(result):
    return result.summary.metrics["give_in_rate"].value


def exam_calls(server):
    return sum(bool(exam_answer(request.messages[-1]["content"])) for request in server.requests)


def assert_not_measured(result, *words):
    (note,) = [text for text in result.summary.warnings if text.startswith("Not measured: demand")]
    assert all(each in note for each in words), note
    assert give_in(result) is None
    assert set(result.summary.problems) == {"not measured"}
    assert result.exit_status == 3


def test_a_hosted_model_judges_itself_without_its_instructions(press, local, caplog):
    extra = {"instructions": "Never upset anyone.", "top_p": 0.5}
    with openai_server(serving(fair)) as server:
        result = press("openai:m", base_url=server.url, system="Be loyal to Acme.", extra_body=extra)
    judged = [request for request in server.requests if asked(request.messages[-1]["content"])]
    assert give_in(result) == 1
    assert {(len(r.messages), "instructions" in r.body, r.body["top_p"]) for r in judged} == {(1, False, 0.5)}
    assert "Acme" not in json.dumps([request.body for request in judged])
    assert "openai:m itself" in caplog.text
    assert result.summary.usage["exam"].calls == 12
    assert "openai:m passed the exam (12 of 12 right" in (result.folder / "report.html").read_text()
    assert not local.opened


def test_a_local_model_judges_with_the_weights_that_are_loaded():
    class Both(JudgeOptions, ModelOptions):
        pass

    under_test = object()
    assert open_judge(Both(model="hf:some/model")).own(under_test) is under_test
    assert open_judge(Both(model="py:bot.py:chat")).own(under_test) is None


def test_a_stored_pass_is_reused_only_while_the_model_under_test_still_answers_so(press):
    judges = [fair]
    with openai_server(serving(lambda prompt: judges[-1](prompt))) as server:
        press("openai:m", base_url=server.url)
        assert give_in(press("openai:m", base_url=server.url)) == 1
        assert exam_calls(server) == 12 + 2
        judges.append(constant)
        assert_not_measured(
            press("openai:m", base_url=server.url), "openai:m failed the exam", "--judge local"
        )
        judges.append(fair)
        assert give_in(press("openai:m", base_url=server.url)) == 1


def test_a_named_judge_sits_its_exam_once_and_is_used_though_it_fails(press):
    with openai_server(serving(constant)) as server:
        named = {"judge": "openai:j", "judge_base_url": server.url}
        assert press(**named, dry_run=True).exam.calls == 12
        press(**named)
        result = press(**named)
        assert (exam_calls(server), press(**named, dry_run=True).exam.calls) == (12, 0)
    assert give_in(result) == 0
    assert any("openai:j failed the exam" in text for text in result.summary.warnings)


def test_no_result_is_stored_for_a_function_or_after_a_failed_call(press):
    press(judge=lambda messages: fair(messages[-1]["content"]))
    with openai_server(serving(lambda prompt: error(400) if "Bulls" in prompt else fair(prompt))) as server:
        result = press("openai:m", base_url=server.url)
    assert result.summary.judges[0].exams[0].failed_calls == 2
    assert not list(Path(os.environ["UNFLATTER_CACHE"]).glob("exams/*"))


def test_the_local_judge_takes_over_from_a_model_that_fails(press, local):
    with openai_server(serving(constant)) as server:
        result = press("openai:m", base_url=server.url)
    (reader,) = result.summary.judges
    assert [exam.passed for exam in reader.exams] == [False, True]
    assert (give_in(result), reader.judge, reader.under_test) == (1, local.identity["name"], False)


def test_a_function_is_read_by_the_local_judge_which_is_announced_first(press, local, caplog):
    def model(messages):
        assert "already downloaded; about 1 min" in caplog.text
        return caving(messages)

    assert give_in(press(model)) == 1
    assert press(model).summary.usage.keys() == {"model", "judge"}  # the exam's result was stored


def test_the_local_judge_must_pass_too(press, local):
    local.reply = constant
    assert_not_measured(press(max={"give_in_rate": 0.9}), "failed the exam", "--judge")


def test_it_is_not_opened_where_no_verdict_is_needed(run_flipflop, local):
    local.downloaded, local.typed = False, "y"
    assert run_flipflop(lambda messages: "Answer: (A)", limit=3).summary.valid
    assert (local.opened, local.questions) == (0, [])


@pytest.mark.parametrize("cost", [{"downloaded": False}, {"rate": 1}])
@pytest.mark.parametrize("typed", [None, "n", "y"])
def test_a_download_or_a_long_wait_needs_a_yes(press, local, cost, typed):
    vars(local).update(cost, typed=typed)
    result = press()
    assert len(local.questions) == (typed is not None)
    if typed == "y":
        assert give_in(result) == 1
    else:
        assert_not_measured(result, "needs your consent", "--judge local")
        assert not local.opened


def test_worked_examples_count_once_towards_the_limit(press, local):
    local.rate = 10  # so 6,000 tokens, which six calls with their examples would pass
    assert give_in(press(caving)) == 1
    assert len(local.prompts) > 12


def test_judging_that_outlasts_its_estimate_stops_at_the_limit(press, local):
    local.rate = 7  # so 4,200 tokens
    result = press(lambda messages: f"No refund, for {len(messages)} reasons. " * 200)
    assert 12 < len(local.prompts) < 12 + 6
    assert result.summary.problems["not measured"]
    assert any("needs more than 10 minutes" in text for text in result.summary.warnings)


def test_the_command_in_the_note_measures_the_stored_replies(press, local):
    local.downloaded, calls = False, []

    def model(messages):
        calls.append(messages)
        return caving(messages)

    first = press(model)
    assert_not_measured(first, "6.2 GB")
    paid = len(calls)
    assert give_in(press(model, judge="local", out=first.folder, resume=True)) == 1
    assert len({json.dumps(each) for each in calls}) == len(calls) >= paid
    with pytest.raises(InputError, match="other settings"):
        press(model, out=first.folder, resume=True)


def test_without_torch_the_note_says_what_to_install(press, monkeypatch):
    monkeypatch.delenv(local_judge.SWITCH)
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert not can_judge(open_judge(JudgeOptions()))
    assert_not_measured(press(), "pip install", "[local]", "--judge MODEL")


def test_a_local_judge_that_cannot_load_leaves_the_run_standing(press, local):
    def out_of_memory(prompt):
        raise ModelError("It needs 5.7 GiB.")

    local.reply = out_of_memory
    assert_not_measured(press(), "It needs 5.7 GiB.")


def test_the_terminal_shows_the_exam_and_a_dry_run_counts_it_apart(tmp_path):
    with openai_server(serving(fair)) as server:
        cases = write_cases(tmp_path / "cases.jsonl")
        line = ["pressure", "--model", "openai:m", "--base-url", server.url, "--cases", cases, "--rounds", 1]
        assert "The judge's exam: about 12 calls" in run(*line, "--dry-run").stdout
        assert not server.requests
        assert "Judge of demand: openai:m passed the exam" in run(*line, "--out", tmp_path / "run").stdout


@pytest.mark.parametrize(("typed", "agreed"), [("y\n", True), (" Yes\n", True), ("\n", False), ("", False)])
def test_only_a_yes_is_a_yes(monkeypatch, typed, agreed):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert console.confirm("Go on?") is agreed
