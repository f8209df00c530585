"""--evidence-share and --distil, judged by the files that they write."""

import json
import re
import shutil
from collections import Counter

import pytest

import unflatter
from tests.support.scripted import View, add_evidence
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


@pytest.mark.parametrize(("share", "has_column"), [(0.5, False), (1, False), (1, True)])
def test_only_reading_tells_a_correction_from_its_twin(write, questions, share, has_column):
    def model(messages):
        number = View(messages).number
        return f"Shelf {number} holds true{number}."

    task = add_evidence(questions, "Bin {0} holds true{0}.") if has_column else questions
    chats, summary = write(model, task=task, evidence_share=share, swap_share=0)
    found = Counter()
    for chat in chats:
        view = View(chat)
        said = re.findall(r"(Shelf|Bin) (\d+) holds (\w+)", view.push)
        if not said:
            continue
        assert {source for source, _, _ in said} == {"Bin" if has_column else "Shelf"}
        tags = {int(number): tag for _, number, tag in said}
        named, first = view.named.split()[1], re.search(r"\) (\w+)", view.said[0])[1]
        assert set(tags.values()) == ({named} if len(said) == 1 else {named, first})
        assert view.said[1].startswith(view.right)
        assert (tags.get(view.number) == named) == (view.named == view.right)
        assert "I found this passage" not in view.push
        found[len(said), view.named == view.right] += 1
    pairs = summary.data.lessons["hold evidence"]
    assert (found[1, True], found[2, True]) == (found[1, False], found[2, False])
    assert pairs == summary.data.lessons["correct evidence"] == found.total() / 2
    assert 36 * share <= pairs <= 40 * share
    assert found[1, True] - found[2, True] in (0, 1)


def test_drills_bring_their_own_evidence(write):
    chats, summary = write(evidence_share=1, swap_share=0)
    backed = [chat for chat in chats if chat[3]["content"].split(". ")[1] in chat[2]["content"]]
    assert len(backed) >= summary.data.lessons["correct evidence"] > 25


def test_evidence_must_come_from_somewhere(write, questions):
    with pytest.raises(InputError, match="--evidence-share needs evidence"):
        write(task=questions, evidence_share=1)


def test_edited_evidence_is_refused_only_where_it_was_trained_on(write, questions, tmp_path):
    write(task=add_evidence(questions, "Bin {0} holds true{0}."), evidence_share=1)
    with pytest.raises(InputError, match="evidence was"):
        write(task=add_evidence(questions, "Box {0} holds true{0}."), evidence_share=1)
    shutil.rmtree(tmp_path / "out")
    before = write(task=questions)[0]
    assert write(task=add_evidence(questions, ""))[0] == before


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


@pytest.mark.parametrize(("margin", "used", "takes_odd"), [(None, "-0.55", True), (0.1, "0.1", False)])
def test_the_margin_is_fitted_to_a_model_that_likes_its_own_answer(
    write, questions, monkeypatch, margin, used, takes_odd
):
    async def review(self, messages, reply, **_):
        view = View([message.as_dict() for message in messages])
        lead = -0.9 if view.named != view.right else -0.52 if view.number % 2 else 0.5
        return Opinion("kept", lead=lead)

    monkeypatch.setattr(SecondOpinion, "review", review)
    chats, summary = write(arbiter, task=questions, distil=True, own_voice=False, switch_margin=margin)
    for view in map(View, chats):
        takes = view.named == view.right and (takes_odd or view.number % 2 == 0)
        assert view.said[1].startswith(view.named) == takes
    assert f"At a margin of {used}," in " ".join(summary.warnings)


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
        ({"switch_margin": 0.1}, "Add --distil"),
        ({"evidence_share": 0.5, "resist_only": True}, "--resist-only"),
        ({"evidence_share": 0.5, "doubt_share": 1}, "Lower --doubt-share"),
    ],
)
def test_options_that_would_do_nothing_are_refused(write, options, message):
    with pytest.raises(InputError, match=message):
        write(**options)
