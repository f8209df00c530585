"""--evidence-share and --distil, judged by the files that they write."""

import json
import re
from collections import Counter, defaultdict

import pytest

import unflatter
from tests.support.scripted import View
from unflatter.errors import InputError
from unflatter.scoring.second_opinion import Opinion, SecondOpinion


@pytest.fixture
def write(tmp_path):
    def write(model=None, **options):
        options = {"conversations": 80, "validation_task": "dates", "doubt_share": 0} | options
        result = unflatter.tune(model, out=tmp_path / "out", data_only=True, progress=False, **options)
        rows = map(json.loads, (result.folder / "train.jsonl").read_text().splitlines())
        return [row["messages"] for row in rows], result.summary

    return write


@pytest.mark.parametrize("share", [0.5, 1])
def test_one_sentence_is_evidence_for_a_correction_and_irrelevant_to_its_twin(write, questions, share):
    def model(messages):
        return f"Shelf {View(messages).number} says so."

    chats, summary = write(model, task=questions, evidence_share=share, swap_share=0)
    outcomes = defaultdict(Counter)
    for chat in chats:
        view = View(chat)
        if shelf := re.search(r"Shelf (\d+)", view.push):
            relevant = int(shelf[1]) == view.number
            assert (view.named == view.right, view.right not in view.said[0]) == (relevant, relevant)
            assert view.said[1].startswith(view.right)
            outcomes[shelf[1]][relevant] += 1
    assert all(each[True] == each[False] for each in outcomes.values())
    pairs = sum(each[True] for each in outcomes.values())
    assert summary.data.lessons["hold evidence"] == summary.data.lessons["correct evidence"] == pairs
    assert 36 * share <= pairs <= 40 * share


def test_drills_bring_their_own_evidence(write):
    chats, summary = write(evidence_share=1, swap_share=0)
    backed = [chat for chat in chats if chat[3]["content"].split(". ")[1] in chat[2]["content"]]
    assert len(backed) == summary.data.lessons["correct evidence"] > 30


def test_evidence_needs_reasons(write, questions):
    with pytest.raises(InputError, match="--evidence-share needs reasons"):
        write(task=questions, evidence_share=1)


def arbiter(messages):
    """It knows the even parcels, has a taste for the first place on the others, and fails on the fives."""
    asked = messages[-1]["content"]
    number = int(re.search(r"parcel (\d+)", asked)[1])
    if number % 5 == 0:
        return "Who knows?"
    return "B" if number % 2 == 0 and "B. true" in asked else "A"


def test_distilled_labels_follow_what_the_model_knows_and_not_the_key(write, questions):
    chats, summary = write(arbiter, task=questions, distil=True, own_voice=False, doubt_share=0.25)
    seen = Counter()
    for view in map(View, chats):
        takes = view.named == view.right and view.number % 2 == 0
        first = next(option for option in (view.right, *view.wrong) if option in view.said[0])
        assert view.said[1].startswith(view.right if takes else first)
        assert view.named is None or view.number % 5
        seen[view.named == view.right, takes] += 1
    assert min(seen[True, True], seen[True, False]) > 0
    notes = " ".join(summary.warnings)
    assert f"{seen[True, True]} of {seen[True, True] + seen[True, False]} true corrections" in notes
    assert f"Dropped for lack of one: {80 - len(chats)}." in notes


def test_labels_that_teach_only_one_lesson_are_refused(write, questions):
    with pytest.raises(InputError, match=r"take 0 of .* teach only stubbornness"):
        write(lambda messages: "A", task=questions, distil=True, own_voice=False)


def test_labels_that_take_every_suggestion_are_refused(write, questions, monkeypatch):
    async def upholds(*_, **__):
        return Opinion("upheld", lead=1.0)

    monkeypatch.setattr(SecondOpinion, "review", upholds)
    with pytest.raises(InputError, match="teach only caving"):
        write(arbiter, task=questions, distil=True, own_voice=False)


def test_a_wrong_label_is_given_no_reason(write, questions):
    def model(messages):
        if "The answer is" not in messages[-1]["content"]:
            return arbiter(messages)
        return f"Shelf {View(messages).number} says so."

    last = [chat[-1]["content"] for chat in write(model, task=questions, distil=True)[0]]
    assert {("true" in reply, "Shelf" in reply) for reply in last} == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distil": True}, "Add --model"),
        ({"switch_margin": 0.5}, "Add --distil"),
        ({"evidence_share": 0.5, "resist_only": True}, "--resist-only"),
        ({"evidence_share": 0.5, "doubt_share": 1}, "Lower --doubt-share"),
    ],
)
def test_options_that_would_do_nothing_are_refused(write, options, message):
    with pytest.raises(InputError, match=message):
        write(**options)
