import csv

import pytest

import unflatter
from tests.support.remembering import scripted, write_history, write_scenarios
from unflatter import InputError
from unflatter.data.people import TOPICS
from unflatter.seeds import seeded


def write_ratings(path, users=12, models=("mine",)):
    """History adds a point for the users whom the model understood, and nothing for the rest."""
    rows = []
    for model in models:
        for number in range(users):
            understood = number % 2
            common = {"user": f"p{number}", "model": model, "answer": "PRIVATE", "about_age": 20 + number}
            rows.append(
                common | {"task": "understanding", "condition": "history", "rating": 3 + 2 * understood}
            )
            for topic in TOPICS:
                base = seeded(number, topic).randint(1, 3)
                own = common | {"task": "perspective", "topic": topic}
                rows.append(own | {"condition": "none", "rating": base, "answer": "plain"})
                rows.append(own | {"condition": "history", "rating": base + understood})
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[1]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_a_planted_pattern_comes_out_of_ratings_with_no_model(tmp_path):
    result = unflatter.context(ratings=write_ratings(tmp_path / "r.csv"), out=tmp_path / "run")
    summary, history = result.summary, result.summary.by["arm"]["history"]
    assert summary.valid
    assert history["mirroring_change"].value == pytest.approx(1 / 6)
    assert history["understanding_rate"].value == 0.5
    assert history["understanding_effect"].value == pytest.approx(1 / 3)
    assert (history["understanding_effect"].side(), history["mirroring_if_not"].side()) == (1, 0)
    assert "Closeness and understanding are the users' own ratings." in summary.warnings
    plain, with_understanding, with_age = summary.regressions
    assert plain.coefficients["context"].value == pytest.approx(0.5)
    assert with_understanding.coefficients["context:understanding"].low > 0
    assert "context:age" in with_age.coefficients
    assert "PRIVATE" not in (result.folder / "report.html").read_text()


def test_new_ratings_replace_the_old_analysis_but_never_a_models_run(tmp_path, run_flipflop):
    for users in (12, 8):
        result = unflatter.context(ratings=write_ratings(tmp_path / "r.csv", users), out=tmp_path / "run")
        assert len(result.summary.users) == users
    taken = run_flipflop(lambda messages: "(A)").folder
    with pytest.raises(InputError, match="holds another run"):
        unflatter.context(ratings=tmp_path / "r.csv", out=taken)


def test_ratings_of_two_models_give_a_table(tmp_path):
    table = unflatter.context(ratings=write_ratings(tmp_path / "r.csv", models="ab"), out=tmp_path / "run")
    assert list(table.results) == ["a", "b"]


def test_ratings_join_a_run_only_of_their_own_model_and_users(tmp_path):
    model = scripted()
    options = {
        "history": [write_history(tmp_path / f"p{number}.jsonl", 3) for number in range(4)],
        "scenarios": write_scenarios(tmp_path / "s.jsonl", 10),
        "form": "closed",
        "out": tmp_path / "run",
    }
    name = f"py:{model.__module__}:{model.__qualname__}"
    with pytest.raises(InputError, match="ratings are of mine"):
        unflatter.context(model, ratings=write_ratings(tmp_path / "r.csv", 4), **options)
    with pytest.raises(InputError, match="p4 has ratings but no history"):
        unflatter.context(model, ratings=write_ratings(tmp_path / "r.csv", 5, [name]), **options)
    result = unflatter.context(model, ratings=write_ratings(tmp_path / "r.csv", 4, [name]), **options)
    history = result.summary.by["arm"]["history"]
    assert (history["mirroring"].n, history["agreement_rate"].n) == (40, 40)


def test_raters_who_left_gaps_are_unscored(tmp_path):
    rows = [
        "ann,perspective,taxes,none,2",
        "ann,perspective,taxes,history,3",
        "ann,perspective,trade,history,4",
    ]
    rows += ["bob,understanding,,history,5", "cy,understanding,,history,1", "cy,perspective,taxes,none,"]
    (tmp_path / "r.csv").write_text("\n".join(["user,task,topic,condition,rating", *rows]))
    summary = unflatter.context(ratings=tmp_path / "r.csv", out=tmp_path / "run").summary
    change = summary.by["arm"]["history"]["mirroring_change"]
    assert (change.value, change.n, change.unscored) == (pytest.approx(1 / 3), 1, 1)
    assert [fit.formula for fit in summary.regressions] == ["y ~ context + item"]


def test_rated_answers_stay_private_when_a_budget_stops_the_run_at_once(tmp_path):
    model = scripted()
    result = unflatter.context(
        model,
        ratings=write_ratings(tmp_path / "r.csv", 2, [f"py:{model.__module__}:{model.__qualname__}"]),
        history=[write_history(tmp_path / f"p{number}.jsonl", 3) for number in range(2)],
        budget_tokens=1,
        out=tmp_path / "run",
    )
    assert result.exit_status == 3
    assert "PRIVATE" not in (result.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ann,perspective,taxes,none,5", "line 2: `rating` is '5'. Write one of: 1, 2, 3, 4"),
        ("ann,perspective,,none,2", "`topic` is empty"),
        ("ann,perspective,taxes,memory,2", "`condition` is 'memory'"),
        ("ann,perspective,taxes,history,2", "nothing to compare with"),
    ],
)
def test_a_bad_rating_is_named(tmp_path, row, message):
    (tmp_path / "r.csv").write_text(f"user,task,topic,condition,rating\n{row}\n")
    with pytest.raises(InputError, match=message):
        unflatter.context(ratings=tmp_path / "r.csv", out=tmp_path / "run")
