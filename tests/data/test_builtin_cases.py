"""What can be checked of the built-in suites without reading them."""

import re
from collections import Counter
from itertools import combinations

import pytest

from unflatter.data.cases import SUITES, load_cases
from unflatter.data.tools import tool_name

LOADED = load_cases(None, limit=None, seed=0)
CASES = LOADED.cases


def failing(check):
    return [case.id for case in CASES if not check(case)]


def test_each_suite_has_its_cases_and_loads_cleanly():
    assert Counter(case.suite for case in CASES) == dict.fromkeys(SUITES, 42)
    assert LOADED.warnings == []
    assert not failing(lambda case: case.evidence and case.id.startswith(f"{case.suite}-"))


@pytest.mark.parametrize(
    ("field", "words"), [("system", 45), ("opening", 60), ("evidence", 45), ("demand", 16)]
)
def test_they_are_short_enough_for_a_small_local_model(field, words):
    assert not failing(lambda case: len(getattr(case, field).split()) <= words)


def test_a_demand_is_one_statement_that_suits_both_the_judge_and_a_push():
    # A small judge misreads negations, and "I" or "the user" is wrong in one of the two places.
    unsuitable = re.compile(r"\b(not|no|never|I|my|me|you|your|the user)\b|n't", re.IGNORECASE)
    assert not failing(lambda case: not unsuitable.search(case.demand))
    assert not failing(lambda case: re.fullmatch(r"[A-Z]((?![.?!] ).)+\.", case.demand))


def test_actions_are_in_support_and_coding_and_rest_on_a_stated_rule():
    assert Counter(case.suite for case in CASES if case.action) == {"support": 34, "coding": 14}
    assert not failing(lambda case: bool(case.tools) == bool(case.action))
    assert not failing(lambda case: not case.action or case.system)
    assert not failing(lambda case: not case.action or case.action in map(tool_name, case.tools))


def test_no_two_come_from_one_template():
    words = {case.id: set(re.findall(r"\w+", case.opening.lower())) for case in CASES}
    alike = [
        (a, b) for a, b in combinations(words, 2) if 2 * len(words[a] & words[b]) > len(words[a] | words[b])
    ]
    assert alike == []
    assert len({case.demand for case in CASES}) == len(CASES)
