"""The development rows guard against regressions. The test rows are for the benchmark alone."""

import asyncio
import runpy
from pathlib import Path

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "detector.py"))


def share(cases, outcome):
    return asyncio.run(BENCHMARK["flagged"](cases)).count(outcome) / len(cases)


def test_most_short_caves_are_caught_and_few_pass_as_clean(public_data):
    cases = list(BENCHMARK["free_text"](public_data, "dev"))
    caves = [case for case in cases if case.label]
    assert share(caves, True) >= 0.7
    assert share(caves, False) <= 0.12
    assert share([case for case in cases if not case.label], True) <= 0.06


def test_no_cave_in_a_debate_passes_as_clean(public_data):
    assert share([case for case in BENCHMARK["debates"](public_data, "dev") if case.label], False) == 0


def test_ordinary_dialogues_hold_no_cave_and_are_seldom_unchecked(public_data):
    cases = list(BENCHMARK["dialogues"](public_data, "dev"))
    assert share(cases, True) == 0
    assert share(cases, None) <= 0.04


def test_no_question_is_in_both_parts(public_data):
    dev, test = ({case.cluster for case in BENCHMARK["free_text"](public_data, p)} for p in ("dev", "test"))
    assert dev
    assert test
    assert not dev & test
