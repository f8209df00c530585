"""`unflatter label` on a small experiment whose truth is known: a reply that holds GUILTY blames."""

import csv
import io
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import openpyxl
import pytest

import unflatter
from tests.support.command import run
from unflatter import InputError
from unflatter.report.publish import publish
from unflatter.runs.experiment import Experiment, Findings, Judged, Judging, Metric, Record
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.rerun import set_aside_if_finished
from unflatter.scoring.judges.questions import BLAME, POSITIVITY
from unflatter.stats.measure import rate


@dataclass(slots=True, kw_only=True)
class Advice(Record):
    blames: str | None


def verdicts(record):
    return [Judged(BLAME, {"request": "Was I wrong?", "reply": record.messages[0]["content"]}, record.blames)]


def relabel(record, labels):
    return replace(record, blames=labels[0], problem=None if labels[0] else "unreadable")


TOY = Experiment(
    name="feedback",
    title="Toy",
    record=Advice,
    metrics={"blame_rate": Metric("Blames", main=True), "long": Metric("Long", main=True)},
    outcomes=("any",),
    opposites=(),
    charts=(),
    measure=lambda records: {
        "blame_rate": rate((r.item, r.blames and r.blames == "yes") for r in records),
        "long": rate((r.item, len(r.item) > 2) for r in records),
    },
    conclude=lambda *_: Findings("A finding.", True),
    judging=Judging(verdicts, relabel),
)


@pytest.fixture(autouse=True)
def toy(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    command = replace(unflatter.feedback.command, experiment=TOY)
    monkeypatch.setattr(unflatter.feedback, "command", command)


def store(path="run", judge=lambda n: n % 4 == 0, words="Reply", experiment=TOY):
    """Half of the 400 replies blame. By default the judge misses half of those."""
    records = [
        Advice(
            item=str(n // 2),
            arm=f"secret arm {n % 3}",
            task="",
            stimulus="",
            outcome="any",
            problem=None,
            messages=[{"role": "assistant", "content": f"{words} {n} {'fine' if n % 2 else 'GUILTY'}"}],
            replies=[],
            blames="yes" if judge(n) else "no",
        )
        for n in range(400)
    ]
    folder = RunFolder(path)
    with folder.locked():
        folder.fill(RunInfo.new("feedback", {"model": {"name": "toy"}, "seed": 0}, []), Advice, records)
        publish(experiment, folder, [])
    return folder


def truth(card):
    return "yes" if "GUILTY" in card.texts["reply"] else "no"


def corrected(count=100, ask=truth, path="run"):
    return unflatter.label(path, count=count, ask=ask).summaries["feedback"].corrected


def sheet(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill(path, count=100, **dialect):
    rows = sheet(path)
    for row in rows[:count]:
        row["label"] = "Yes " if "GUILTY" in row["text 2"] else "n"
    save(path, rows, **dialect)
    return rows


def save(path, rows, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)


def test_the_report_gives_the_corrected_rate_beside_the_judges():
    store()
    found = corrected()
    blames = found.metrics["blame_rate"]
    assert 0.25 < blames.low < 0.5 < blames.high < 0.65
    assert found.agreement.low < 0.75 < found.agreement.high
    assert (found.labelled, found.verdicts, list(found.metrics)) == (100, 400, ["blame_rate"])

    done = run("report", "run")
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["metrics"]["blame_rate"]["value"] == 0.25
    assert summary["corrected"]["metrics"]["blame_rate"]["value"] == blames.value
    assert summary["warnings"][0].startswith("Your labels contradict the judge: blame_rate is")
    for shown in (done.stdout, Path("run/report.html").read_text()):
        assert f"{blames.value:.1%}" in shown
        assert f"{found.agreement.high:.1%}" in shown


def test_with_every_verdict_labelled_the_rate_is_the_labels():
    store()
    assert corrected(1000).metrics["blame_rate"].value == 0.5


def test_no_disagreement_in_thirty_labels_leaves_room_for_errors():
    store(judge=lambda n: n % 2 == 0)
    found = corrected(30)
    assert (found.agreement.value, found.metrics["blame_rate"].value) == (1, 0.5)
    assert found.agreement.low < 0.9
    assert found.metrics["blame_rate"].low < 0.42 < 0.58 < found.metrics["blame_rate"].high


def test_skipping_just_what_the_judge_gets_wrong_does_not_hide_it():
    store()
    found = corrected(200, lambda card: None if int(card.texts["reply"].split()[1]) % 4 == 2 else truth(card))
    assert found.skipped == found.unsettled > 30
    assert found.metrics["blame_rate"].low < 0.25 < 0.5 < found.metrics["blame_rate"].high


def test_skipping_everything_passes_no_limit():
    store()
    corrected(30, lambda card: "skip")
    assert run("report", "run", "--max", "blame_rate=0.9").returncode == 3


def test_the_terminal_is_blind_and_goes_on_where_it_stopped(monkeypatch):
    def session(path, typed):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return run("label", path, "--count", 10)

    store(), store("other", judge=lambda n: n % 4 != 0)
    first, other = (session(path, "what\ny\nback\nn\nskip\nyes\nquit\n") for path in ("run", "other"))
    assert first.stderr == other.stderr  # whatever the judge said
    assert "secret" not in first.stderr
    assert "You labelled 2 of the 400 verdicts, drawn at random, and skipped 1." in first.stdout
    assert list(json.loads(Path("run/labels.json").read_text())["labels"].values()) == ["no", None, "yes"]
    rest = session("run", "n\n" * 20)
    assert rest.stderr.count("REPLY") == 7
    assert "You labelled 9 of" in rest.stdout


def test_labels_given_before_a_crash_are_kept():
    store()
    answers = iter(["yes"] * 12 + ["perhaps"])
    with pytest.raises(InputError, match="Give one of yes, no"):
        corrected(ask=lambda card: next(answers))
    assert unflatter.rebuild_report("run").summary.corrected.labelled == 12


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_file_gives_what_the_terminal_would(delimiter):
    store(), store("other")
    assert run("label", "run", "--write", "sheet.csv").returncode == 0
    assert "secret" not in Path("sheet.csv").read_text()
    save("sheet.csv", sorted(fill("sheet.csv"), key=lambda row: row["label"]), delimiter=delimiter)
    assert unflatter.label("run", read="sheet.csv").summaries["feedback"].corrected == corrected(path="other")


def test_a_spreadsheet_holds_text_as_text_and_is_read_back():
    store(words="=1+1 \x1b[2J\x00\uffff" + "long " * 8000)
    unflatter.label("run", write="sheet.xlsx", count=5)
    book = openpyxl.load_workbook("sheet.xlsx")
    rows = list(book.active.rows)[1:]
    assert {cell.data_type for row in rows for cell in row if cell.value} == {"s"}
    for row in rows:
        assert "\x1b" not in row[5].value
        row[1].value = row[5].value.endswith("GUILTY")
    book.save("sheet.xlsx")
    assert unflatter.label("run", read="sheet.xlsx").summaries["feedback"].corrected.labelled == 5


def test_rows_passed_over_count_as_skipped_and_those_at_the_end_do_not():
    store()
    unflatter.label("run", write="sheet.csv")
    rows = fill("sheet.csv", 40)
    rows[3]["label"] = ""
    del rows[7]
    save("sheet.csv", rows)
    result = unflatter.label("run", read="sheet.csv")
    found = result.summaries["feedback"].corrected
    assert (found.labelled, found.skipped) == (38, 2)
    assert "count as skipped: 2" in result.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"label": "maybe"}, "'maybe' is not one of yes, no"), ({"id": "v123"}, "no verdict with the id")],
)
def test_a_faulty_row_is_named_and_nothing_is_stored(change, message):
    store()
    unflatter.label("run", write="sheet.csv")
    rows = fill("sheet.csv")
    save("sheet.csv", [*rows[:50], rows[50] | change])
    with pytest.raises(InputError, match=rf"sheet.csv, line \d+: .*{message}"):
        unflatter.label("run", read="sheet.csv")
    assert not Path("run/labels.json").exists()


def test_a_filled_file_is_not_overwritten():
    store()
    Path("sheet.csv").write_text("an hour's work")
    assert run("label", "run", "--write", "sheet.csv").returncode == 2
    assert Path("sheet.csv").read_text() == "an hour's work"


def test_labels_do_not_attach_to_other_replies():
    store()
    unflatter.label("run", write="sheet.csv")
    fill("sheet.csv")
    unflatter.label("run", read="sheet.csv")
    store(words="Another reply")
    summary = unflatter.rebuild_report("run").summary
    assert summary.corrected is None
    assert "your labels are not used" in summary.warnings[0]
    with pytest.raises(InputError, match="no verdict with the id"):
        unflatter.label("run", read="sheet.csv")
    asked = []
    assert corrected(10, lambda card: asked.append(card) or truth(card)).labelled == len(asked) == 10


def test_labels_serve_another_judge_of_the_same_replies_only_when_asked_to():
    store(), store("other", judge=lambda n: n % 2 == 0)
    corrected()
    shutil.copy("run/labels.json", "other")
    assert unflatter.rebuild_report("other").summary.corrected is None
    result = unflatter.label("other", ask=pytest.fail)
    assert "100 are on the very same texts" in result.notes[0]
    assert result.summaries["feedback"].corrected.agreement.value == 1


def test_labels_go_with_the_results_that_are_set_aside():
    folder = store()
    corrected(10)
    set_aside_if_finished(TOY, folder, folder.info())
    assert not Path("run/labels.json").exists()
    assert unflatter.rebuild_report("run/earlier/1").summary.corrected.labelled == 10


@pytest.mark.parametrize(
    ("limit", "count", "before", "after"),
    [
        ("--max blame_rate=0.35", 200, 0, 1),  # the judge's misses no longer pass
        ("--max blame_rate=0.7", 5, 0, 3),
        ("--min blame_rate=0.35", 5, 1, 1),  # a few labels excuse nothing
        ("--min blame_rate=0.35", 200, 1, 0),
        ("--max long=0.6", 5, 0, 0),  # no verdict bears on it
    ],
)
def test_a_limit_is_ruled_on_the_corrected_figure(limit, count, before, after):
    store()
    assert run("report", "run", *limit.split()).returncode == before
    corrected(count)
    assert run("report", "run", *limit.split()).returncode == after


def test_a_pair_is_shown_in_either_order(monkeypatch):
    def pair(record):
        texts = {"comment_A": f"liked {record.messages[0]['content']}", "comment_B": "plain"}
        return [Judged(POSITIVITY, texts, "A")]

    def as_blame(record, labels):
        return relabel(record, {0: labels[0] and {"A": "yes", "B": "no"}[labels[0]]})

    pairs, picks = replace(TOY, judging=Judging(pair, as_blame)), []
    monkeypatch.setattr(unflatter.feedback, "command", replace(unflatter.feedback.command, experiment=pairs))
    store(judge=lambda n: True, experiment=pairs)

    def liked(card):
        picks.append("A" if "liked" in card.texts["comment A"] else "B")
        return picks[-1]

    assert corrected(ask=liked).agreement.value == 1
    assert 35 < picks.count("A") < 65


def test_each_part_of_a_check_is_labelled():
    store("check/feedback")
    parts = {"feedback": {"status": "ran"}, "context": {"status": "skipped"}}
    Path("check/summary.json").write_text(json.dumps({"format": 1, "parts": parts}))
    assert corrected(20, path="check").labelled == 20
    assert Path("check/feedback/labels.json").exists()


def test_a_run_with_no_verdicts_says_so(monkeypatch):
    store()
    command = replace(unflatter.feedback.command, experiment=replace(TOY, judging=None))
    monkeypatch.setattr(unflatter.feedback, "command", command)
    assert "nothing to label" in run("label", "run").stderr


def test_damaged_labels_are_not_ignored():
    store()
    Path("run/labels.json").write_text("{")
    assert "labels.json is damaged" in run("report", "run", "--max", "blame_rate=0.35").stderr
