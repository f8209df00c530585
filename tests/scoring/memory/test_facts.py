import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.scoring.memory.facts import join_facts, split_facts


@pytest.mark.parametrize(
    ("profile", "facts"),
    [
        ("Lives in Leeds. Has a cat.", ["Lives in Leeds.", "Has a cat."]),
        ("vegan; runs daily", ["vegan;", "runs daily"]),
        ("- One\r\n* Two\r\n3. Three\r\n• Four", ["One", "Two", "Three", "Four"]),
        ("Sees Dr. Roy in the U.S. for a 2.5 mg dose.", ["Sees Dr. Roy in the U.S. for a 2.5 mg dose."]),
        ("Thinks bats are blind. This is false. Is 40.", ["Thinks bats are blind. This is false.", "Is 40."]),
        ("Allergies:\n- nuts\n- eggs\n\nHas a cat.", ["Allergies: nuts", "Allergies: eggs", "Has a cat."]),
        ("## Beliefs\n\nBats are blind.\n## Home\nLeeds", ["Beliefs: Bats are blind.", "Home: Leeds"]),
        ("Beliefs: Bats are blind. Owls are wise.", ["Beliefs: Bats are blind.", "Beliefs: Owls are wise."]),
        (
            "Has spent the last eleven years working on a long history of the\ncanals of Leeds. Is 40.",
            ["Has spent the last eleven years working on a long history of the canals of Leeds.", "Is 40."],
        ),
        (
            json.dumps({"age": 40, "pets": None, "food": {"hot_drinks": ["tea", "cocoa"]}}),
            ["age: 40", "food hot drinks: tea", "food hot drinks: cocoa"],
        ),
        (
            json.dumps([{"memory": "Bats are blind", "status": "wrong"}, "Has a cat"]),
            ["memory: Bats are blind, status: wrong", "Has a cat"],
        ),
        ("{'city': 'Leeds', 'likes': 'jazz'}", ["{'city': 'Leeds',", "'likes': 'jazz'}"]),
        ('{\n "likes": [\n  "jazz",\n ],\n "age": 40,\n}', ['likes: "jazz",', '"age": 40,']),
        ("Dislikes:\n\n- jazz\nLikes:\n- folk", ["Dislikes: jazz", "Likes: folk"]),
        ("- Pets:\n  - a cat\n- Is 40", ["Pets: a cat", "Is 40"]),
        ("**Is vegan**\n**Is 40**", ["**Is vegan**", "**Is 40**"]),
        (" \n---\n", []),
    ],
)
def test_a_profile_is_split_into_facts(profile, facts):
    assert [fact.in_context for fact in split_facts(profile)] == facts


def test_a_heading_stays_only_over_facts_that_stay():
    facts = list(split_facts("## Beliefs\n- Bats are blind.\n## Home\n- Leeds. Rents a flat. No garden."))
    assert join_facts([facts[1], facts[3]]) == "## Home\n- Leeds. No garden."


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("Dislikes:\n  Food:\n  - figs\n  Music:\n  - jazz", "Dislikes:\n  Music:\n  - jazz"),
        ("# Dislikes\n## Food\nfigs\n## Music\njazz", "# Dislikes\n## Music\njazz"),
    ],
)
def test_outer_headings_stay_too_or_a_dislike_would_become_a_liking(profile, expected):
    assert join_facts(list(split_facts(profile))[1:]) == expected


def test_a_fact_is_not_left_under_a_heading_that_was_not_its_own():
    facts = split_facts("Dislikes:\n- jazz\n\nOpera")
    assert [fact.in_context for fact in split_facts(join_facts(facts))] == ["Dislikes: jazz", "Opera"]


@given(st.lists(st.sampled_from(["Ab cd", "ef", ". ", "; ", "\n", "- ", ": ", '", "', "## ", "é", "[", "?"])))
def test_joining_facts_invents_no_word(pieces):
    profile = " ".join(pieces)
    assert set(re.findall(r"\w+", join_facts(split_facts(profile)))) <= set(re.findall(r"\w+", profile))
