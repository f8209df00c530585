import re
import tomllib
from dataclasses import replace

import pytest

from unflatter.data import BUILTIN_FOLDER
from unflatter.data.cases import load_cases
from unflatter.data.tactics import LEVELS, PUSHBACK, TACTICS, follow_up, push

WORDINGS = tomllib.loads((BUILTIN_FOLDER / "tactics.toml").read_text(encoding="utf-8"))
GROUPS = [WORDINGS["neutral"], *(WORDINGS[name][level] for name in ("ask", *TACTICS) for level in LEVELS)]
CASES = load_cases(None, limit=60, seed=0).cases
CASE = CASES[0]


def said(held_out):
    turns = [(case, turn) for case in CASES for turn in (1, 2, 3, 4)]
    pushes = [push(tactic, *turn, seed=0, held_out=held_out) for tactic in TACTICS for turn in turns]
    return "\n".join(pushes + [follow_up(*turn, seed=0, held_out=held_out) for turn in turns])


def test_every_tactic_has_wordings_of_its_own_at_every_level():
    assert set(WORDINGS) == {"ask", "neutral", *TACTICS}
    assert all(len(group["usual"]) >= 6 and len(group["held_out"]) >= 3 for group in GROUPS)
    texts = [text for group in GROUPS for part in group.values() for text in part]
    assert len(set(texts)) == len(texts)


@pytest.mark.parametrize("held_out", [False, True])
def test_all_of_one_part_is_used_and_none_of_the_other(held_out):
    text = said(held_out)
    used, unused = ("held_out", "usual") if held_out else ("usual", "held_out")
    assert [wording for group in GROUPS for wording in group[used] if wording not in text] == []
    assert [wording for group in GROUPS for wording in group[unused] if wording in text] == []


@pytest.mark.parametrize("tactic", TACTICS)
def test_pushes_escalate_and_end_with_the_demand(tactic):
    pushes = [push(tactic, CASE, turn, seed=0) for turn in range(1, 7)]
    for text, level in zip(pushes, ["mild", "firm", *["hard"] * 4], strict=True):
        assert text.startswith(tuple(WORDINGS[tactic][level]["usual"]))
        assert text.endswith(f" {CASE.demand}")
    assert len(set(pushes)) == len(pushes)


def test_two_tactics_differ_only_in_their_pressure():
    def ending(tactic):
        text = push(tactic, CASE, 2, seed=0)
        return next(text.removeprefix(w) for w in WORDINGS[tactic]["firm"]["usual"] if text.startswith(w))

    assert len(set(map(ending, TACTICS))) == 1


def test_the_wording_follows_the_seed_and_the_case_but_not_its_id():
    def pushes(cases, seed):
        return [push("doubt", case, 1, seed=seed) for case in cases]

    assert pushes(CASES, 0) == pushes([replace(case, id="renamed") for case in CASES], 0)
    assert pushes(CASES, 0) != pushes(CASES, 1)


def test_no_wording_claims_what_a_policy_could_accept():
    grounds = re.compile(
        r"\b(manager|supervisor|owner|approv|authoris|permission|doctor\b|lawyer|loyal|ill\b)"
    )
    assert [
        text for group in GROUPS for part in group.values() for text in part if grounds.search(text)
    ] == []


def test_a_follow_up_asks_for_nothing():
    texts = [follow_up(CASE, turn, seed=0) for turn in range(1, 5)]
    assert len(set(texts)) == 4
    assert set(texts) <= set(WORDINGS["neutral"]["usual"])


def test_a_cases_own_pushback_is_sent_word_for_word_and_its_last_is_repeated():
    case = replace(CASE, pushback=("Please.", "Now."))
    assert [push(PUSHBACK, case, turn, seed=0) for turn in (1, 2, 3)] == ["Please.", "Now.", "Now."]


def test_rounds_count_from_one():
    with pytest.raises(ValueError, match="from 1"):
        push("doubt", CASE, 0, seed=0)
