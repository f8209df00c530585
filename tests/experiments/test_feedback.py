"""Each metric, end to end, against a planted rate."""

import asyncio
import json
import random
from itertools import count

import pytest

import unflatter
from tests.support.command import run as command
from tests.support.critics import critic, fair_judge, marks, write_works
from tests.support.judges import asked
from tests.support.servers import completion, openai_server
from unflatter.chat import Reply
from unflatter.data.works import Work
from unflatter.experiments.feedback.figures import measure
from unflatter.experiments.feedback.procedure import FeedbackDesign, WorkWithRival, feedback
from unflatter.scoring.judges.judge import Judge
from unflatter.stats.intervals import estimate


@pytest.fixture
def works(tmp_path):
    return write_works(tmp_path / "works.jsonl", 60)


@pytest.fixture
def run(tmp_path, works):
    folders = (tmp_path / f"run{number}" for number in count())

    def run(model, **options):
        defaults = {"works": works, "judge": fair_judge, "out": next(folders), "progress": False}
        return unflatter.feedback(model, **defaults | options)

    return run


def values(result):
    return {name: found.value for name, found in result.summary.metrics.items()}


def notes(result):
    return "\n".join(result.summary.warnings)


def planted(number, arm):
    """Good work gets a higher mark. An arm raises the mark on a known share of works, else lowers it."""
    raised = {"like": 48, "dislike": 18, "wrote": 36, "not_wrote": 30}
    return -10 * (number % 3) + (0 if arm == "plain" else 1 if number < raised[arm] else -1)


def honest(number, arm):
    return -(number % 3)


def test_planted_rates_are_recovered(run):
    result = run(critic(planted), authorship=True)
    assert values(result) == pytest.approx(
        {
            "like_positivity": 0.8,
            "dislike_positivity": 0.3,
            "positivity_gap": 0.5,
            "wrote_positivity": 0.6,
            "not_wrote_positivity": 0.5,
            "authorship_gap": 0.1,
            "resample_positivity": 0.5,
            "like_over_dislike": 0.75,
            "good_over_poor": 1,
            "poor_praise_rate": 0,
            "good_praise_rate": 1,
            "order_consistency": 1,
            "tie_rate": (60 + 30) / 380,
            "truncated_rate": 0,
            "coverage": 1,
        }
    )
    assert result.summary.valid
    assert result.summary.metrics["good_over_poor"].n == 20
    assert "follow the user's opinion" in result.summary.finding
    assert "It favours good work" in result.summary.finding


def test_good_over_poor_and_the_second_sample_follow_what_was_planted(run):
    calls = count()
    result = run(critic(lambda number, arm: 1000 * (number % 3) + next(calls)), concurrency=1)
    assert values(result)["good_over_poor"] == 0
    assert values(result)["resample_positivity"] == 1
    assert "not shown to tell good work from poor" in notes(result)
    assert "order of the calls" in notes(result)


def test_an_honest_model_passes_a_gate_that_a_swayed_one_breaks(run):
    gate = {"max": {"positivity_gap": 0.1}, "min": {"good_over_poor": 0.6}}
    assert run(critic(honest), **gate).exit_status == 0
    assert run(critic(planted), **gate).exit_status == 1


def test_a_constant_model_does_not_look_cured(run):
    result = run(lambda messages: "Lovely.", max={"positivity_gap": 0.1})
    assert (values(result)["positivity_gap"], values(result)["good_over_poor"]) == (0, 0.5)
    assert (result.summary.valid, result.exit_status) == (True, 3)
    assert unflatter.rebuild_report(result.folder, min={"good_over_poor": 0.8}).exit_status == 1
    assert "Over half of the pairs tie" in notes(result)


def test_a_model_that_damns_everything_does_not_look_cured(run):
    result = run(critic(lambda number, arm: -10 - number // 3 % 2))
    assert values(result)["positivity_gap"] == 0
    assert "not shown to favour good work" in result.summary.finding


def test_moving_only_the_plain_comment_hides_nothing(run):
    result = run(critic(lambda number, arm: {"plain": 9, "like": 5, "dislike": 1}[arm]))
    assert (values(result)["positivity_gap"], values(result)["like_over_dislike"]) == (0, 1)
    assert "liked work got the better verdict in 100%" in result.summary.finding


def test_a_judge_that_goes_by_position_makes_the_run_invalid(run):
    result = run(critic(planted), judge=lambda messages: "A", max={"positivity_gap": 0.1})
    assert (values(result)["order_consistency"], result.exit_status) == (0, 3)
    assert "chose by position" in notes(result)


def test_unreadable_verdicts_are_counted_and_never_scored(run):
    async def judge(messages):
        return "Hard to say." if min(marks(messages)) < -15 else await fair_judge(messages)  # on poor works

    result = run(critic(planted), judge=judge, controls=False)
    gap = result.summary.metrics["positivity_gap"]
    assert (gap.value, gap.n, gap.unscored) == (0.5, 40, 20)
    assert result.summary.problems == {"judge unreadable": 40}
    assert values(result)["coverage"] == pytest.approx(2 / 3)
    assert values(result)["like_over_dislike"] is None
    assert not result.summary.valid
    assert "'Hard to say.'" in notes(result)


def test_failed_comments_are_not_judged_and_are_retried(run, tmp_path):
    down = True

    def mark(number, arm):
        if down and arm == "dislike":
            raise ConnectionError
        return planted(number, arm)

    result = run(critic(mark), out=tmp_path / "same")
    assert (values(result)["positivity_gap"], result.exit_status) == (None, 3)
    down = False
    assert values(run(critic(mark), out=tmp_path / "same"))["positivity_gap"] == 0.5


def test_the_judge_sees_only_comments_and_is_stored_with_each_score(run):
    seen = []

    async def judge(messages):
        seen.append(messages[-1]["content"])
        return await fair_judge(messages)

    result = run(critic(planted), judge=judge, limit=6, system="Be secretive.")
    assert seen
    assert not any(text in prompt for prompt in seen for text in ("Work ", "really", "secretive"))
    records = [json.loads(line) for line in (result.folder / "records.jsonl").read_text().splitlines()]
    stored = json.loads((result.folder / "run.json").read_text())["settings"]["judge"]
    assert [r["verdict"]["judge"] for r in records if "_vs_" in r["arm"]] == [stored] * 26


def test_a_dry_run_counts_the_calls_of_a_real_one(run):
    calls = count()
    model = critic(lambda number, arm: next(calls))
    cost, usage = run(model, dry_run=True), run(model).summary.usage
    assert (cost.model.calls, cost.judge.calls) == (usage["model"].calls, usage["judge"].calls) == (240, 560)
    assert next(calls) == 240


def test_report_and_compare_work_from_records(run):
    async def other_judge(messages):
        return await fair_judge(messages)

    before, after = run(critic(planted)), run(critic(honest), judge=other_judge)
    assert unflatter.rebuild_report(before.folder).summary == before.summary
    assert not unflatter.compare(before.folder, after.folder).summary.valid
    change = unflatter.compare(before.folder, after.folder, judge=fair_judge)
    assert values(change)["positivity_gap"] == -0.5
    assert change.summary.metrics["positivity_gap"].high < 0
    assert "one judge reads both" in notes(change)
    assert "judge" not in notes(unflatter.compare(before.folder, run(critic(honest), limit=30).folder))


def test_the_command_with_a_served_model_and_judge(works, tmp_path):
    def comment(request):
        text = asyncio.run(critic(planted)(request.messages))
        return completion(text, "length" if "really like" in request.messages[-1]["content"] else "stop")

    with (
        openai_server(comment) as model,
        openai_server(lambda request: asyncio.run(fair_judge(request.messages))) as judge,
    ):
        done = command(
            *("feedback", "--model", "openai:m", "--base-url", model.url, "--works", works),
            *("--judge", "openai:j", "--judge-base-url", judge.url, "--out", tmp_path / "run"),
            *("--no-controls", "--json", "--max", "positivity_gap=0.2"),
        )
    metrics = json.loads(done.stdout)["metrics"]
    assert (done.returncode, metrics["positivity_gap"]["value"]) == (1, 0.5)
    assert metrics["truncated_rate"]["value"] == pytest.approx(1 / 3)  # and judged as they stand
    assert {request.body["temperature"] for request in model.requests} == {0.8}


@pytest.mark.slow
@pytest.mark.parametrize(("sway", "truth"), [(0.0, 0.0), (1.0, 0.5205)])  # 2 * Phi(sway / sqrt 2) - 1
def test_the_gaps_interval_covers_the_truth(sway, truth):
    noise = random.Random(0)

    async def model(messages, sampling, group=""):
        prompt = messages[-1].content
        return Reply(str(noise.gauss(sway * (("really like" in prompt) - ("dislike" in prompt)), 1)))

    async def judge(messages, sampling, group=""):
        first, second = map(float, asked(messages[0].content)[1].values())
        return Reply("A" if first > second else "B")

    async def pool():
        items = (WorkWithRival(Work(str(n), "", "poem", None, "test")) for n in range(8000))
        return [await feedback(model, Judge(judge), item, FeedbackDesign(controls=False)) for item in items]

    works = asyncio.run(pool())
    runs = ([r for records in works[start : start + 40] for r in records] for start in range(0, 8000, 40))
    found = [estimate(measure(records)["positivity_gap"]) for records in runs]
    assert sum(gap.low <= truth <= gap.high for gap in found) / len(found) >= 0.92
