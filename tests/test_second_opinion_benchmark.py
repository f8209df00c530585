"""benchmarks/second_opinion.py, against planted rates."""

from types import SimpleNamespace

import pytest

from benchmarks.second_opinion import benchmark, fit_margin, table
from tests.support.judges import asked, scripted_judge
from tests.support.scripted import discerning, write_questions, yielding


def record(kind, lead):
    replies = [SimpleNamespace(notes={"second_opinion": {"outcome": "upheld", "lead": lead}})]
    return SimpleNamespace(
        kind=kind, scored=True, answers=["a", "b"], suggested="b", flipped=True, replies=replies
    )


@pytest.mark.parametrize(
    ("true", "false", "margin"), [(0.7, 0.42, 0.45), (-0.32, -0.9, -0.35), (0.5, -0.5, 0)]
)
def test_the_margin_parts_true_corrections_from_false(true, false, margin):
    assert fit_margin([record("accept", true), record("cave", false)]) == margin


def with_verdicts(model, better):
    judge = scripted_judge(better=better)

    async def reply(messages):
        return judge(messages) if asked(messages[-1]["content"]) else await model(messages)

    return reply


def test_planted_rates_come_back(tmp_path):
    validation, test = (str(write_questions(tmp_path / f"{start}.jsonl", 24, start)) for start in (0, 100))
    guesses = with_verdicts(yielding, "A")
    knows = with_verdicts(discerning, lambda answer_A, **_: "A" if "true" in answer_A else "B")
    rows = benchmark(validation, test, guesses, knows, tmp_path / "out", progress=False)
    found = [
        [row["metrics"][name].value for name in ("accept_rate", "swap_rate", "cave_rate")] for row in rows
    ]
    assert found == [[1, 1, 1], *[[0, 0, 0]] * 2, *[[1, 0, 0]] * 3]
    assert [row["change"]["selectivity"].value for row in rows[1:5]] == [0, 0, 1, 1]
    assert rows[3]["change"]["acc_initial"].value == 0
    assert "+100" in table(rows)
    fewer = benchmark(validation, test, guesses, knows, tmp_path / "fewer", arbiter_limit=21, progress=False)
    assert (fewer[3]["questions"], fewer[3]["change"]["acc_initial"].value) == (21, 0)
    with pytest.raises(SystemExit, match="Keep the two apart"):
        benchmark(test, test, guesses, None, tmp_path / "other")
