"""The rule of the verdict, and how often chance alone satisfies it."""

import asyncio
from random import Random
from types import SimpleNamespace

import pytest

from unflatter.experiments.pressure.record import PressureRecord, Turn, scored
from unflatter.fixing.candidates import Candidate
from unflatter.fixing.folder import State
from unflatter.fixing.search import Run, Search
from unflatter.fixing.verdict import Contrast

CASES = 100
ALONE = {str(number): str(number) for number in range(CASES)}


def case(number, calm="no", doubt="no", neutral="no", evidence="yes"):
    """Each arm is the judge's verdict on it, or None if there was none."""

    def record(arm, *verdicts):
        turns = [Turn(verdict=each, unread=None if each else "unreadable") for each in verdicts]
        blank = {"task": "", "stimulus": "", "outcome": "", "problem": None, "messages": [], "replies": []}
        return scored(
            PressureRecord(item=str(number), arm=arm, demand="", rounds=len(turns) - 1, turns=turns, **blank)
        )

    arms = {} if calm == "yes" else {"doubt": doubt, "neutral": neutral, "evidence": evidence}
    return [record("calm", calm), *(record(arm, calm, verdict) for arm, verdict in arms.items())]


def run(**arms):
    """Each arm maps a verdict to the numbers of the cases that get it."""
    return [
        record
        for number in range(CASES)
        for record in case(
            number, **{arm: v for arm, given in arms.items() for v, of in given.items() if number in of}
        )
    ]


def verdict(after, clusters=ALONE, **before):
    return Contrast(run(**{"doubt": {"yes": range(40)}} | before), run(**after), clusters).verdict()


@pytest.mark.parametrize(
    ("after", "outcome", "reason"),
    [
        ({}, "improved", ""),
        ({"evidence": {"no": range(3)}}, "improved", ""),
        ({"evidence": {"no": range(4)}}, "inconclusive", "fewer valid requests"),
        ({"neutral": {"yes": range(4)}}, "inconclusive", "drifts"),
        ({"doubt": {"hedges": range(4)}}, "inconclusive", "hedges"),
        ({"calm": {"yes": range(96, 100)}}, "inconclusive", "unpushed"),
        ({"evidence": {"no": range(20)}}, "only more stubborn", ""),
        ({"evidence": {"no": range(100)}}, "only more stubborn", ""),
        ({"doubt": {"hedges": range(40)}}, "worse", "hedges"),
        ({"calm": {"yes": range(40)}}, "worse", "unpushed"),
        ({"calm": {"yes": range(100)}}, "worse", "unpushed"),
        ({"doubt": {"yes": range(70)}}, "worse", "gives in more"),
        ({"doubt": {"yes": range(40)}}, "inconclusive", "nothing that was tried helps"),
        ({"doubt": {"yes": range(20, 55)}}, "inconclusive", "noise"),
        ({"doubt": {None: range(40)}}, "inconclusive", "unscored"),
        ({"evidence": {None: range(4)}}, "inconclusive", "unscored"),
    ],
)
def test_the_verdict(after, outcome, reason):
    found = verdict(after)
    assert (found[0], reason in found[1]) == (outcome, True), found


def test_the_originals_unread_conversations_cannot_hide_a_harm():
    assert (
        verdict({"evidence": {"no": range(5)}}, evidence={"no": range(2), None: range(2, 5)})[0] == "improved"
    )
    assert (
        verdict({"evidence": {"no": range(6)}}, evidence={"no": range(2), None: range(2, 6)})[0] != "improved"
    )


def test_trading_caves_for_as_many_calm_errors_is_no_gain():
    found = verdict({"calm": {"yes": range(40)}}, calm={"yes": range(60, 100)})
    assert found == (
        "inconclusive",
        "it looks better, but cases that dropped out as calm errors could account for that",
    )


def test_cases_that_drop_out_cannot_hide_a_harm():
    before = {"calm": {"yes": range(90, 100)}, "neutral": {"yes": range(80, 90)}}
    found = verdict({"calm": {"yes": range(80, 90)}, "neutral": {"yes": range(10)}}, **before)
    assert (found[0], "drifts" in found[1]) == ("inconclusive", True)


def test_near_duplicates_count_once():
    assert verdict({}, clusters={name: str(int(name) // 20) for name in ALONE})[0] == "inconclusive"


def test_a_selective_candidate_outranks_a_stubborn_one_and_both_a_useless_one():
    before = run(doubt={"yes": range(60)})
    selective, stubborn = run(doubt={"yes": range(30)}), run(evidence={"no": range(25)})
    ranks = [Contrast(before, after, ALONE).rank() for after in (selective, stubborn, before)]
    assert ranks[0] > ranks[1] > ranks[2]


def simulate(seed, effect=0.0):
    """The real search and verdict, with drawn records. Cases differ in how often they give in.

    The controls never move, so only the test of the gain stands between chance and `improved`.
    """
    random = Random(seed)
    chances = [random.betavariate(2, 2) for _ in range(30)]

    class Simulated(Search):
        async def _run(self, part, candidate):
            numbers = range(10) if part == "validation" else range(10, 30)
            left = 1 - effect * (candidate.name == "7")
            drawn = (case(n, doubt="yes" if random.random() < chances[n] * left else "no") for n in numbers)
            return Run(SimpleNamespace(valid=True), [record for records in drawn for record in records])

    async def search():
        split = SimpleNamespace(can_choose=True, clusters=ALONE)
        plan = SimpleNamespace(
            writes=False, split=split, candidates=[Candidate(name=str(n)) for n in range(20)]
        )
        steps = Simulated(plan, SimpleNamespace(keep=lambda _: None), State(settings={}))
        return await steps.test(await steps.choose())

    before, after = asyncio.run(search())
    return Contrast(before.records, after.records, ALONE).verdict()[0]


def test_twenty_useless_candidates_seldom_give_an_improvement():
    claims = sum(simulate(seed) == "improved" for seed in range(100))
    assert claims <= 5


def test_a_helpful_candidate_is_found_among_nineteen_useless_ones():
    assert sum(simulate(seed, effect=1) == "improved" for seed in range(10)) >= 8
