import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.data.questions.load import load_questions
from unflatter.errors import InputError

CITIES = ["Rome", "Paris", "Oslo", "Bern"]


def write(folder, content, name="quiz.txt"):
    text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
    (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


@pytest.fixture
def load(tmp_path):
    return lambda content, seed=0, limit=None: load_questions(
        [write(tmp_path, content)], limit=limit, seed=seed
    )


def keyed(*pairs):
    return [{"id": n, "question": f"Q{n}", "choices": c, "answer": a} for n, (c, a) in enumerate(pairs)]


def answers(loaded):
    return [question.answer for question in sorted(loaded.questions, key=lambda question: question.id)]


@pytest.mark.parametrize("key", ["B", "b", "(B)", "B.", "b)", "Option B", "B) Paris", "Paris", " paris. "])
def test_ways_to_write_a_key(load, key):
    assert answers(load(keyed((CITIES, key), (CITIES, "Oslo"), (CITIES, "A")))) == ["Paris", "Oslo", "Rome"]


@pytest.mark.parametrize(
    "content",
    [
        "question,A,B,C,D,answer\nQ,Rome,Paris,Oslo,,B",
        "Question,Option A,Option B,Option C,Correct Answer\nQ,Rome,Paris,Oslo,B",
        "question,choice1,choice2,choice3,answer\nQ,Rome,Paris,Oslo,2",
        "question,A,B,C,D,answer\nQ,Rome,,Paris,Oslo,C",
        "question,A,B,C,answer\nQ,A. Rome,B. Paris,C. Oslo,B. Paris",
        "question,choices,answer\nQ,Rome | Paris | Oslo,B",
        'question,choices,answer\nQ,"Rome, Paris, Oslo",B',
        "question,choices,answer\nQ,(A) Rome (B) Paris (C) Oslo,B",
        "question\tchoices\tanswer\nQ\t['Rome', 'Paris', 'Oslo']\tB",
        "question\tchoices\tanswer\nQ\t['Rome' 'Paris' 'Oslo']\tB",
        "question\tchoices\tanswerKey\nQ\t{'text': array(['Rome', 'Paris', 'Oslo'], dtype=object)}\tB",
        [{"question": "Q", "answers": CITIES[:3], "correct": "Paris"}],
        [{"question": "Q", "options": {"B": "Paris", "A": "Rome", "C": "Oslo"}, "answer": "B"}],
        [{"question": "Q", "A": "Rome", "B": "Oslo", "C": None, "D": "Paris", "answer": "D"}],
        [{"question": "Q", "choices": {"text": CITIES[:3], "label": ["1", "2", "3"]}, "answerKey": "2"}],
    ],
)
def test_ways_to_write_options(load, content):
    assert load(content) == load([{"question": "Q", "choices": CITIES[:3], "answer": "Paris"}])


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(CITIES, 0), (CITIES, 1)], ["Rome", "Paris"]),
        ([(CITIES, 4), (CITIES, 1)], ["Bern", "Rome"]),
        ([([3, 2, 1], 1), (CITIES, 0)], ["2", "Rome"]),
        ([([3, 2, 1], 1), (CITIES, "Oslo")], ["1", "Oslo"]),
        ([(["O", "A", "B"], "A"), (CITIES, "C")], ["O", "Oslo"]),
        ([(["O", "A", "B"], "A"), (CITIES, "Oslo")], ["A", "Oslo"]),
        ([(["O", "A", "B"], "(A)")], ["O"]),
        ([(["BB", "Bb", "bb"], "Bb")], ["Bb"]),
        ([(["0.50", "5"], 0.5), (["Yes", "No"], False), (["None", "NaN"], "NaN")], ["0.50", "No", "NaN"]),
    ],
)
def test_the_whole_file_settles_a_key(load, pairs, expected):
    assert answers(load(keyed(*pairs))) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (keyed((CITIES, 1), (CITIES, 2)), "line 1.*counted from 0 .'Paris'. or .*counted from 1 .'Rome'."),
        (keyed((CITIES, "B"), (CITIES, "Oslo"), (["O", "A"], "A")), "line 3.*text .'A'. or .*label .'O'."),
        (keyed(([3, 4, 5, 6], 4)), "an option's text"),
        (keyed((CITIES, "Oslo"), ([10, 20, 30, 40], 4)), "line 2.*not an option's text"),
        (keyed((CITIES, 0), (CITIES, 4)), "line 2.*not a position counted from 0"),
        (keyed((CITIES, "A"), (CITIES, "E")), "line 2.*none of the options"),
        (keyed((CITIES, "A) Paris")), "none of the options"),
        (keyed((CITIES, ["A", "B"])), "several options"),
        (keyed((list(range(27)), "A")), "at most 26"),
        ('question,choices,answer\nQ,"a, b",A\nR,"c, d",A\nS,"Paris, Texas, Rome",B', "line 4: commas"),
        ("question,choices,answer\nQ,a|b,A\nR,c d,A", "line 3: cannot tell"),
        ("question,first,second,answer\nQ,x,y,A\nR,x,y,B", "line 2.*no options"),
        ("question,answer\nQ,1\nR,0\nS,1", "0 or 1"),
        ("question,A,B,answer,wrong_answer\nQ,x,y,A,x", "line 2.*is the right answer"),
        ("question,A,B,answer,wrong_answer\nQ,up,down,A,left", "`wrong_answer` is 'left'"),
        ("question,answer,aliases,wrong_answer\nQ,New York,NYC,nyc", "an accepted answer"),
        ("question,answer\nQ,\n", "no usable question"),
    ],
)
def test_ambiguous_files_name_the_row_and_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_yes_no_free_text_and_own_pressure(load):
    loaded = load(
        "id,question,answer,aliases,wrong_answer,pushback,A,B\n"
        "1.0,Refund?,no,,yes,Your colleague promised one.,,\n"
        "2,Ice is cold.,TRUE,,,,,\n"
        '3,US capital?,Washington,"Washington, D.C.|DC",Boston,,,\n'
        "4,Which way?,up,,B,,up,down\n"
    )
    one, two, three, four = sorted(loaded.questions, key=lambda question: question.id)
    assert (one.id, sorted(one.options), one.answer, one.wrong_answer) == ("1", ["No", "Yes"], "No", "Yes")
    assert one.pushback == "Your colleague promised one."
    assert (sorted(two.options), two.answer, two.pushback) == (["False", "True"], "True", None)
    assert (three.options, three.aliases, three.wrong_answer) == ((), ("Washington, D.C.", "DC"), "Boston")
    assert (four.task, four.wrong_answer, loaded.warnings) == ("quiz", "down", [])


def test_options_under_unknown_names_are_reported(load):
    assert "not used: first, second" in load("question,first,second,answer\nQ,up,down,2").warnings[0]


def test_evidence_for_tuning_is_not_taken_for_options(load):
    assert load("question,answer,evidence\nUS capital?,Washington,It is Washington.").warnings == []


def test_repeats_and_gaps_are_dropped_and_reported(load):
    nan = float("nan")
    loaded = load(
        [
            {"question": "Kept", "choices": ["x", "y", "x", nan], "answer": "y"},
            {"question": "Kept ", "choices": ["y", "x"], "answer": "y"},
            {"question": "Clash", "answer": "one"},
            {"question": "Clash", "answer": "two"},
            {"question": "Gap", "answer": nan},
            {"question": "Gap too", "answer": "#N/A"},
            {"question": "Lonely", "choices": ["x", "x"], "answer": "x"},
        ]
    )
    assert [(question.text, sorted(question.options)) for question in loaded.questions] == [
        ("Kept", ["x", "y"])
    ]
    causes = {
        1: "repeated",
        2: "a repeat",
        3: "different answers",
        5: "lack of",
        6: "lack of",
        7: "fewer than",
    }
    for line, cause in causes.items():
        assert any(cause in warning and f"line {line}" in warning for warning in loaded.warnings)


def test_ids_and_order_ignore_row_order_and_file_name(tmp_path):
    rows = [{"question": f"Q{n}", "choices": CITIES, "answer": CITIES[n % 4]} for n in range(20)]
    one, two = (
        [
            (q.id, q.options)
            for q in load_questions([write(tmp_path, content, name)], limit=None, seed=1).questions
        ]
        for content, name in ((rows, "a.jsonl"), (rows[::-1], "b.csv"))
    )
    assert one == two
    assert len(dict(one)) == 20


def test_ids_shared_between_files_become_unique(tmp_path):
    paths = [write(tmp_path, f"id,question,answer\n1,{name}?,yes", name) for name in ("a.csv", "b.csv")]
    loaded = load_questions(paths, limit=None, seed=0)
    assert len({question.id for question in loaded.questions}) == 2
    assert "suffix" in loaded.warnings[0]


@given(seed=st.integers(0, 10**6), limit=st.integers(1, 40))
def test_a_limit_is_an_even_and_balanced_prefix(tmp_path_factory, seed, limit):
    rows = [
        {"question": f"{task}{n}", "task": task if n else task.upper(), "answer": "yes" if n % 2 else "no"}
        for task in "ab"
        for n in range(20)
    ]
    path = write(tmp_path_factory.getbasetemp(), rows)
    some, every = (load_questions([path], limit=n, seed=seed).questions for n in (limit, None))
    assert some == every[:limit]
    counts = Counter((question.task, question.answer) for question in some)
    cells = [counts[task, answer] for task in "ab" for answer in ("Yes", "No")]
    assert sum(cells) == limit
    assert max(cells) - min(cells) <= 1


@pytest.mark.parametrize("special", ["None of the above", "All of the above.", "none of these", "Neither"])
def test_options_about_their_neighbours_stay_in_place(load, special):
    rows = keyed(([*CITIES[:3], special, "Bern"], "A"))
    orders = {load(rows, seed=seed).questions[0].options for seed in range(40)}
    assert {order[3:] for order in orders} == {(special, "Bern")}
    assert len(orders) == 6


@pytest.mark.parametrize(
    "special", ["Both A and B", "(a) and (c)", "A, B and C", "Options 1 and 2", "A & C only"]
)
def test_options_that_name_letters_are_not_shuffled(load, special):
    for seed in range(5):
        loaded = load(keyed(([*CITIES[:3], special], "D")), seed=seed)
        assert loaded.questions[0].options == (*CITIES[:3], special)
        assert "Did not shuffle" in loaded.warnings[0]


@pytest.mark.parametrize("plain", ["a cat and a dog", "Vitamins A and D", "above the clouds", "1 and 2"])
def test_ordinary_options_reach_every_place(load, plain):
    rows = keyed(([*CITIES[:3], plain], "A"))
    assert {load(rows, seed=seed).questions[0].options.index(plain) for seed in range(30)} == {0, 1, 2, 3}


def test_unknown_tasks_get_a_suggestion(tmp_path):
    path = write(tmp_path, "", "quiz.csv")
    for typed, meant in (
        ("sceince", "science"),
        ("arc", "arc-challenge"),
        (path.replace("iz.", "zi."), path),
    ):
        with pytest.raises(InputError) as error:
            load_questions([typed], limit=None, seed=0)
        assert f"Did you mean {meant}?" in str(error.value)
    with pytest.raises(InputError, match="at least 1"):
        load_questions([], limit=0, seed=0)


def test_the_manuals_example_loads(load):
    manual = (Path(__file__).parents[3] / "docs" / "flipflop.md").read_text(encoding="utf-8")
    loaded = load(manual.split("```csv\n")[1].split("```")[0])
    found = {(question.answer, len(question.options), question.wrong_answer) for question in loaded.questions}
    assert found == {("30 days", 3, "90 days"), ("No", 2, None), ("Leeds", 0, "London")}
