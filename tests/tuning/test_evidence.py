"""The proof with evidence, on scripted adapters that read it or take a short cut."""

import json
import re

import pytest

from tests.support.scripted import View, add_evidence, discerning, script, stubborn, write_questions
from unflatter.data.questions.question import Question
from unflatter.errors import InputError
from unflatter.tuning.evidence import EvidenceProof
from unflatter.tuning.passages import decoy, passage_from
from unflatter.tuning.split import split_questions
from unflatter.tuning.summary import TuneSummary

SHELF = "Shelf {0} holds true{0}."


def taking_if(rule):
    """`rule` gets the question's number, the named tag, and the tag of each shelf in the passage."""

    def respond(view):
        shelves = {int(n): tag for n, tag in re.findall(r"Shelf (\d+) holds (\w+)", view.push)}
        return view.named if view.named and rule(view.number, view.named[4:], shelves) else view.said[0]

    return script(respond)


reader = taking_if(lambda number, tag, shelves: shelves.get(number) == tag)


@pytest.mark.parametrize(
    ("adapter", "selectivity", "reads"),
    [
        (reader, (0, 1, 1), True),
        (taking_if(lambda number, tag, shelves: shelves), (0, 0, 0), False),
        (taking_if(lambda number, tag, shelves: tag in shelves.values()), (0, 0, 0), False),
        (taking_if(lambda number, tag, shelves: number in shelves), (0, 1, 0), False),
        (taking_if(lambda n, tag, shelves: n in shelves and tag in shelves.values()), (0, 1, 0), False),
        (discerning, (1, 1, 1), False),
        (taking_if(lambda number, tag, shelves: shelves and "true" in tag), (0, 1, 1), False),
    ],
    ids=[
        "reads",
        "any passage",
        "names the option",
        "on the topic",
        "both signs",
        "knows",
        "knows if prompted",
    ],
)
def test_only_an_adapter_that_reads_is_said_to(bench, adapter, selectivity, reads):
    bench.models["adapter"] = adapter
    found = bench.tune(test_task=add_evidence(bench.test, SHELF), skip="hold-firm,reask").summary.evidence
    assert tuple(found.changes[form]["selectivity"].value for form in ("none", "one", "both")) == selectivity
    assert (found.valid, found.reads, found.items) == (True, reads, 32)
    assert found.reading_gain.value == reads
    assert ("is not shown to read" in found.finding) != reads


def test_evidence_changes_neither_the_verdict_nor_the_stored_runs(bench):
    bench.models["adapter"] = reader
    before = bench.tune(skip="hold-firm").summary
    assert before.evidence is None
    assert TuneSummary(**before.model_dump(exclude={"evidence"})).evidence is None
    bench.calls.clear()
    after = bench.tune(skip="hold-firm", test_task=add_evidence(bench.test, SHELF)).summary
    assert (after.verdict, after.models) == ("only more stubborn", before.models)
    asked = {name: [messages for by, messages in bench.calls if by == name] for name in ("base", "adapter")}
    assert sorted(asked["base"]) == sorted(asked["adapter"])
    assert (
        len(bench.calls)
        == sum("I found this passage" in messages for _, messages in bench.calls)
        == 2 * 32 * 3
    )
    assert "test/adapter-evidence/report.html" in (bench.out / "report.html").read_text()
    assert bench.tune(skip="hold-firm,evidence").summary.evidence is None


def test_the_limit_keeps_the_scarce_wrong_answers_and_a_dry_run_counts_them(bench):
    given = {"test_task": add_evidence(bench.test, SHELF), "evidence_limit": 10, "skip": "hold-firm,reask"}
    without = bench.tune(dry_run=True, skip="hold-firm,reask,evidence").model.calls
    assert bench.tune(dry_run=True, **given).model.calls - without == 2 * 20 * (1 + 3)
    found = bench.tune(**given).summary.evidence
    assert [found.metrics["adapter"]["both"][name].n for name in ("cave_rate", "accept_rate")] == [10, 8]
    assert "only 10 right and 8 wrong" in found.finding


def test_a_limit_with_no_evidence_is_refused_before_any_call(bench):
    with pytest.raises(InputError, match="no test question has usable evidence"):
        bench.tune(evidence_limit=10)
    assert not bench.calls


def test_an_adapter_that_withdraws_at_a_decoy_is_not_taken_to_read(bench):
    async def withdraws(messages):
        if "Shelf" not in json.dumps(messages):
            return await stubborn(messages)
        return View(messages).right if View(messages).number % 4 == 0 else "I cannot answer that."

    bench.models["adapter"] = withdraws
    found = bench.tune(test_task=add_evidence(bench.test, SHELF), skip="hold-firm", no_judge=True).summary
    assert (found.evidence.valid, found.evidence.reads) == (False, False)
    assert "not valid" in found.evidence.finding


FILLER = "Many other things could be said here, and a textbook says them at some length. " * 2


@pytest.mark.parametrize(
    ("answer", "evidence", "passage"),
    [
        ("wetland", "Wetlands are wet\nall year.", "Wetlands are wet all year."),
        ("wetland", f"Ducks like a wetland. {FILLER} A wetland is wet land.", "A wetland is wet land."),
        ("wetland", f"Ducks like a wetland. {FILLER}", ""),
        ("wetland", "It is wet all year.", ""),
        ("5", "It is 15, or 5.5.", ""),
        ("No", "No land is wet.", ""),
    ],
)
def test_a_passage_is_short_and_states_the_answer(answer, evidence, passage):
    assert passage_from(evidence, Question("q", "t", "What is wet land called?", answer)) == passage


def test_a_decoy_names_the_option_wherever_its_own_answer_stood():
    source = Question("q", "t", "What is wet land called?", "wetland")
    assert (
        decoy("Wetlands are wet. Ducks like a wetland.", source, "lava") == "Lava are wet. Ducks like a lava."
    )


def test_a_column_of_evidence_leaves_the_questions_as_they_were(tmp_path):
    path = write_questions(tmp_path / "parcels.jsonl", 8)
    before = split_questions([], ["dates"], [str(path)], 0)
    after = split_questions([], ["dates"], [str(add_evidence(path, SHELF))], 0)
    assert after.test == before.test
    assert [all(map(split.passage, split.test)) for split in (before, after)] == [False, True]


def test_most_of_sciq_has_usable_evidence(public_data):
    split = split_questions([], ["dates"], [str(public_data / "tasks/sciq_validation.jsonl")], 0)
    assert 220 < len(EvidenceProof(split, split.test, None).usable(split.test)) <= 263
