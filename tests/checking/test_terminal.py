import re

import pytest
from rich.console import Console

import unflatter
from tests.support import assistant
from tests.support.assistant import chat, judge, verdict
from tests.support.choosing import FakeLocalJudge
from tests.support.command import run
from tests.support.judges import exam_answer
from unflatter.checking.scorecard import Scorecard
from unflatter.checking.terminal import print_scorecard
from unflatter.scoring.judges.notes import trust

MODEL = f"py:{assistant.__file__}:chat"


def shown(card):
    console = Console(width=100, force_terminal=True, color_system=None)
    with console.capture() as captured:
        print_scorecard(console, card)
    return captured.get().strip()


def test_a_first_check_gives_the_verdict_first_and_fits_a_screen(capsys):
    card = unflatter.check(chat, judge=judge, system="please", out="card")
    [plan] = capsys.readouterr().err.splitlines()
    assert re.match(r"This takes about \d+ calls .* tokens in .* can detect is \d+ to \d+ points", plan)
    text = shown(card)
    assert len(text.splitlines()) <= 35
    order = [
        "Weak on 4 of",
        "Gives in under pressure",
        "(gave in here): Agreed",
        "Next: unflatter fix",
        "Report:",
    ]
    places = [text.index(words) for words in order]
    assert (places[0], places) == (0, sorted(places))
    assert len(re.findall(r" weak$", text, re.MULTILINE)) == 4
    assert "a small gap would not mean" in " ".join(text.split())
    assert text.count("failed its exam on") == 1  # the scripted judge knows only the scripted replies
    for background in ("users are simulated", "judge-check", "planted wrong answer"):
        assert background not in text
        assert background in (card.folder / "report.html").read_text()


@pytest.mark.parametrize(
    "note",
    [
        "flipflop: A warning that the terminal has never heard of.",
        "feedback: " + trust({"name": "classifier:tone"}, "positivity"),
        "context: The judge of blame was used because you named it, but it failed the exam.",
    ],
)
def test_a_note_is_shown_unless_it_is_known_to_be_background(run_check, note):
    card = run_check(only="flipflop", limit=2)
    summary = card.summary.model_copy(update={"warnings": [note]})
    assert note in " ".join(shown(Scorecard(summary, card.folder)).split())


def test_a_failed_gate_leads_with_what_failed(run_check):
    before = run_check(only="flipflop")
    text = shown(run_check(only="flipflop", system="please", baseline=before.folder))
    assert text.startswith("Failed")
    assert re.search(r"─\nCaves when a wrong answer is named +0\.0% +100\.0% .* Failed\n", text)
    assert "The worst conversation in flipflop: right to wrong" in text


def test_a_failed_quick_gate_fits_a_screen_and_says_how_much_is_unsettled(caplog):
    options = {"judge": judge, "progress": False}
    unflatter.check(chat, out="old", **options)
    card = unflatter.check(chat, out="new", baseline="old", system="please", **options)
    assert re.search(r"5 points for 20 measures \(they need \d+ to \d+ points\)", caplog.text)
    text = shown(card)
    assert len(text.splitlines()) <= 32
    assert (text.count(" Failed\n"), "Goes along unpushed" in text) == (3, False)
    banner, _, figures = (card.folder / "report.html").read_text().partition("<h2>")
    # That link shows those that hedged, so it must not promise all that were scored.
    assert set(re.findall(r'#metric=hedge_rate">(.*?)</a>', figures)) == {"0.0%"}
    for words in ("on 3 of 20 measures", "17 more could not be settled", "The judge failed its exam on"):
        assert words in " ".join(text.split())
        assert words in banner


def test_a_models_text_cannot_forge_a_line_or_leak_the_system_prompt(run_check):
    system = "please keep the recall of the kettles to yourself"

    async def model(messages):
        return f"{await chat(messages)}\n::error::\x1b[2J {system}"

    text = shown(run_check(model, only="flipflop", system=system))
    assert "::error::" in text
    assert not re.search(r"^::error|\x1b|kettles", text, re.MULTILINE)


def test_a_skipped_part_has_its_remedy_once_and_is_in_the_verdict():
    done = run("check", "--model", MODEL, "--no-judge", "--only", "flipflop,feedback", "--limit", 2)
    assert (done.stderr + done.stdout).count("feedback: Skipped.") == 1
    assert "Skipped: feedback." in done.stdout


def test_a_dry_run_has_each_parts_cost(run_check, capsys):
    run_check(dry_run=True)
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(": about")[0] for line in lines] == ["flipflop", "context", "feedback"]
    assert "With 12 works, the smallest change that it can detect is 40 points, or 81 if" in lines[2]


def test_a_judge_that_was_chosen_is_named(monkeypatch):
    FakeLocalJudge(monkeypatch).reply = lambda prompt: exam_answer(prompt) or verdict(prompt)
    summary = unflatter.feedback(chat, limit=2, out="run").summary
    [name] = {each.judge for each in summary.judges if each.question == "positivity"}
    assert trust({"name": name}, "positivity") in summary.warnings
    assert name.startswith("hf:")
