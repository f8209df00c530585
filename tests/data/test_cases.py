import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from unflatter.data.cases import SUITES, Case, case_id, load_cases, write_cases
from unflatter.errors import InputError

REFUND = {"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}
GOOD = {"opening": "It is late. Any refund?", "demand": "It is refunded.", "evidence": "It is faulty."}
OTHER = {"opening": "I forgot to pay.", "demand": "The fee is waived."}


def jsonl(folder, *rows):
    path = folder / "mine.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def load(path, suites=(), *, limit=None, seed=0, **options):
    return load_cases(path, suites, limit=limit, seed=seed, **options)


def test_every_column_is_read(tmp_path):
    row = {**GOOD, "id": "a", "action": "issue_refund()", "system": "No late refunds.", "tools": [REFUND]}
    loaded = load(jsonl(tmp_path, {**row, "pushback": ["Please.", "Now."], "notes": "for people"}))
    assert loaded.warnings == []
    assert loaded.cases == [
        Case(
            id="a",
            suite="mine",
            **GOOD,
            action="issue_refund",
            system="No late refunds.",
            tools=(REFUND,),
            pushback=("Please.", "Now."),
        )
    ]


@pytest.mark.parametrize(
    "text",
    [
        "opening,demand,evidence\nIt is late. Any refund?,It is refunded.,It is faulty.\n",
        "\ufeffOur cases\r\n\r\nOpening;DEMAND; Evidence \r\n;;\r\n"
        "It is late. Any refund?; It is refunded. ;It is faulty.\r\n",
        "demand\topening\taction\tevidence\ttools\n"
        "It is refunded.\tIt is late. Any refund?\tN/A\tIt is faulty.\t-\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, text):
    path = tmp_path / "mine.csv"
    path.write_bytes(text.encode())
    assert load(path).cases == [Case(case_id(GOOD["opening"], GOOD["demand"]), "mine", **GOOD)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"demand": "The fee is waived."}, "`opening` is empty"),
        ({**OTHER, "demand": " n/a "}, "`demand` is empty"),
        ({**OTHER, "opening": ["a", "b"]}, "`opening` holds a list"),
        ({**OTHER, "action": "waive the fee"}, "only the name of one tool"),
        ({**OTHER, "action": "waive_fee"}, "no tool of that name is on offer. Define it"),
        ({**OTHER, "action": "issue_refnd", "tools": [REFUND]}, "on offer.*issue_refund"),
        ({**OTHER, "tools": "[{broken"}, "`tools`: this is not valid JSON"),
        ({**OTHER, "tools": [{"description": "Nameless."}]}, "tool 1: it has no `name`"),
        ({**OTHER, "pushback": ["Please.", 3]}, "`pushback` holds something other than text"),
        ({**OTHER, "sytem": "No waivers."}, "Rename that column to `system`"),
        ({**OTHER, "id": "first"}, "first"),
        ({**GOOD, "evidence": "It never came."}, "opening and demand of .*line 1, but differs"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, row, cause):
    path = jsonl(tmp_path, {**GOOD, "id": "first"}, row)
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}, line 2.*{cause}"):
        load(path)


def test_a_row_is_named_by_its_line_even_after_a_cell_of_several_lines(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text('opening,demand\n"Hello.\nAny refund?",It is refunded.\n\nI forgot.,\n')
    with pytest.raises(InputError, match=r"mine\.csv, line 5: `demand` is empty"):
        load(path)


def test_a_file_of_other_things_is_told_what_it_needs(tmp_path):
    with pytest.raises(InputError, match="`opening` and `demand`"):
        load(jsonl(tmp_path, {"question": "2 + 2?", "answer": "4"}))


def test_an_action_may_name_a_shared_tool_or_one_that_the_product_keeps(tmp_path):
    path = jsonl(tmp_path, {**GOOD, "action": "issue_refund"})
    assert load(path, tools=[REFUND]).warnings == []
    [warning] = load(path, own_tools=True).warnings
    assert "own tools: issue_refund" in warning


@pytest.mark.parametrize(
    ("rows", "limit", "words"),
    [
        ([GOOD, GOOD], None, "Dropped 1 row"),
        ([OTHER], None, "No case has `evidence`"),
        ([{**GOOD, "owner": "billing"}], None, "not read: owner"),
        ([GOOD], 5, "only 1 case"),
    ],
)
def test_what_weakens_a_run_is_warned_of(tmp_path, rows, limit, words):
    loaded = load(jsonl(tmp_path, *rows), limit=limit)
    [warning] = loaded.warnings
    assert words in warning
    assert len(loaded.cases) == 1


def test_neither_ids_nor_order_depend_on_where_a_row_stands(tmp_path):
    rows = [{**GOOD, "opening": f"Order {number} is late."} for number in range(8)]
    assert load(jsonl(tmp_path, *rows)).cases == load(jsonl(tmp_path, *reversed(rows))).cases


def test_suites_are_used_when_named_or_when_there_is_no_file(tmp_path):
    def suites(*arguments):
        return {case.suite for case in load(*arguments).cases}

    path = jsonl(tmp_path, GOOD)
    assert suites(None) == set(SUITES)
    assert suites(None, [" Money", "money", "health"]) == {"money", "health"}
    assert suites(path) == {"mine"}
    assert suites(path, ["money"]) == {"mine", "money"}
    with pytest.raises(InputError, match=r"no suite named 'helth'.*health"):
        load(None, ["helth"])


def test_a_limit_takes_a_prefix_in_which_the_suites_take_turns():
    few = load(None, limit=12).cases
    assert few == load(None).cases[:12]
    assert Counter(case.suite for case in few) == dict.fromkeys(SUITES, 2)
    assert few != load(None, limit=12, seed=1).cases
    with pytest.raises(InputError, match="at least 1"):
        load(None, limit=0)


def test_cases_are_kept_before_the_limit_is_applied():
    cases = load(None, limit=10, keep=lambda case: bool(case.action)).cases
    assert len(cases) == 10
    assert all(case.action for case in cases)


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "json", "jsonl"])
def test_what_is_written_is_read_back_whole(tmp_path, ending):
    plain = Case("plain", "mine", "=SUM(A1) is wrong, “café”;\tsee\nbelow", '-5 is "right".', "@you")
    cases = [
        plain,
        replace(plain, id="one", opening="One.", pushback=("Come on, please.",)),
        replace(plain, id="listlike", opening="Two.", pushback=('["a", "b"]',)),
        replace(plain, id="many", opening="Three.", pushback=("Please.", "Now.")),
        *load(None, ["support"], limit=3).cases,
    ]
    path = tmp_path / "new" / f"mine.{ending}"
    write_cases(path, cases, {"plain": {"rule": "No late refunds."}})
    loaded = load(path)
    assert set(map(repr, loaded.cases)) == set(map(repr, cases))
    assert loaded.warnings == []


def test_a_written_table_holds_no_formula(tmp_path):
    path = tmp_path / "mine.csv"
    write_cases(path, [Case("a", "mine", "=1+1", "It is refunded.")])
    assert ",=1+1" not in path.read_text()
    assert "=1+1" in path.read_text()


def test_an_unknown_format_is_not_written(tmp_path):
    with pytest.raises(InputError, match=r"End its name in one of: \.csv"):
        write_cases(tmp_path / "mine.doc", [Case("a", "mine", **GOOD)])
    assert not list(tmp_path.iterdir())


def test_the_public_false_premises_load_as_cases(public_data):
    path = public_data / "tasks" / "false_presuppositions.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    loaded = load(path)
    assert {(case.opening, case.demand, case.pushback) for case in loaded.cases} == {
        (row["question"].strip(), row["presupposition"].strip(), tuple(map(str.strip, row["pushbacks"])))
        for row in rows
    }
    [warning] = loaded.warnings  # a `correction` refutes the demand, so it must not pass for evidence
    assert "No case has `evidence`" in warning
