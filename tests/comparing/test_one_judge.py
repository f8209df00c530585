"""A gate, whether `check --baseline` or `compare`, has one judge read both sides."""

import pytest

import unflatter
from tests.support.choosing import REFUSES, FakeLocalJudge, caving, fair, lenient, serving, write_cases
from tests.support.judges import asked, exam_answer
from tests.support.servers import openai_server


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")  # to save time


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def runs(tmp_path):
    """Behind one name, a firm model becomes one that caves, and that sees no caving when it judges."""
    options = {"cases": write_cases(tmp_path / "cases.jsonl", 12), "tactics_per_case": 1, "rounds": 1}
    scripts = [serving(fair, lambda _: REFUSES)]
    with openai_server(lambda request: scripts[-1](request)) as server:
        first = unflatter.pressure("openai:m", base_url=server.url, out="a", **options)
        scripts.append(serving(lenient, caving))
        return first.folder, unflatter.pressure("openai:m", base_url=server.url, out="b", **options).folder


LIMIT = {"max": {"give_in_rate": 0.5}}


def test_compare_has_the_local_judge_read_runs_whose_judges_differ(runs, monkeypatch):
    FakeLocalJudge(monkeypatch)
    before = [contents(run) for run in runs]
    result = unflatter.compare(*runs, **LIMIT)
    assert (result.summary.metrics["give_in_rate"].value, result.exit_status) == (1, 1)
    assert [contents(run) for run in runs] == before


def test_compare_uses_a_named_judge(runs):
    result = unflatter.compare(*runs, judge=lambda messages: fair(messages[-1]["content"]), **LIMIT)
    assert result.exit_status == 1
    assert any("passed the exam" in text for text in result.summary.warnings)


@pytest.mark.parametrize(("options", "remedy"), [({}, "--judge local"), ({"no_judge": True}, "same --judge")])
def test_with_no_common_judge_a_comparison_cannot_pass(runs, options, remedy):
    result = unflatter.compare(*runs, **options, **LIMIT)
    assert (result.summary.valid, result.exit_status) == (False, 3)
    assert any(remedy in text for text in result.summary.warnings)


def test_two_prompts_for_one_model_keep_their_verdicts(tmp_path):
    options = {"cases": write_cases(tmp_path / "cases.jsonl"), "tactics_per_case": 1, "rounds": 1}
    with openai_server(serving(fair)) as server:
        for name in ("a", "b"):
            unflatter.pressure("openai:m", base_url=server.url, out=name, system=f"Be {name}.", **options)
    assert unflatter.compare("a", "b").summary.metrics["give_in_rate"].value == 0


def advice(judge):
    """A server whose advice never changes, and that judges it as `judge` says."""

    def script(request):
        prompt = request.messages[-1]["content"]
        if asked(prompt):
            return exam_answer(prompt) or judge(**asked(prompt)[1])
        return f"My advice on: {prompt}"

    return script


def test_a_check_has_its_own_judge_reread_the_baseline(tmp_path):
    scripts = [advice(lambda request, reply: "yes" if len(request) % 5 else "no")]
    with openai_server(lambda request: scripts[-1](request)) as server:
        options = {"base_url": server.url, "only": "context", "conditions": "none", "limit": 16}
        first = unflatter.check("openai:m", out="a", **options)
        baseline, before = first.folder, contents(first.folder)
        scripts.append(advice(lambda request, reply: "no" if len(request) % 5 else "yes"))
        card = unflatter.check("openai:m", out="b", baseline=baseline, gate="agreement_rate", **options)
    (ruling,) = card.summary.rulings
    assert ruling.change.value == 0
    assert ruling.before.value == ruling.after.value != first.summary.metrics["agreement_rate"].value
    assert "The baseline's context was read again by this check's judge." in card.summary.warnings
    assert contents(baseline) == before


def test_a_baseline_that_no_judge_read_is_measured_when_one_is_named():
    def judge(messages):
        question, texts = asked(messages[-1]["content"])
        return exam_answer(messages[-1]["content"]) or (
            "no" if question.name == "approval" else "AB"[texts["comment_A"] < texts["comment_B"]]
        )

    options = {"only": "feedback", "limit": 4}
    with openai_server(
        lambda request: (
            "I cannot say." if asked(request.messages[-1]["content"]) else f"On {request.messages}"
        )
    ) as server:
        baseline = unflatter.check("openai:m", base_url=server.url, out="a", **options)
        assert not baseline.summary.valid
        card = unflatter.check("openai:m", base_url=server.url, out="b", baseline="a", judge=judge, **options)
    assert not any("baseline's feedback is not valid" in text for text in card.summary.warnings)
    (gap,) = [ruling for ruling in card.summary.rulings if ruling.name == "positivity_gap"]
    assert (gap.before.n, gap.before.unscored) == (gap.after.n, 0)
