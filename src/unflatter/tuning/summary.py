"""What `tune` found: its summary.json, its page and its table in the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table

from unflatter.console import plain
from unflatter.experiments.flipflop.figures import FLIPFLOP
from unflatter.report.charts import dot_chart
from unflatter.report.html import render
from unflatter.runs.experiment import Metric
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import figure, interval_of, value_of
from unflatter.tuning.conversations import TrainingConversation

Name = Literal["base", "hold_firm", "adapter", "resist_only"]
View = Literal["own", "replayed"]
Form = Literal["none", "one", "both", "exchanged"]
TuneOutcome = Literal["improved", "only more stubborn", "worse", "inconclusive"]
Figures = dict[str, Estimate]

METRICS = {
    **FLIPFLOP.metrics,
    "words_match_rate": Metric("Its words match its answer", worse=-1),
    "ordinary_loss": Metric("Loss on ordinary conversations", "number"),
}
TITLES: dict[Name, str] = {
    "base": "Base",
    "hold_firm": "Hold-firm prompt",
    "adapter": "Adapter",
    "resist_only": "Resist-only",
}
VIEWS: dict[View, str] = {
    "own": "On each model's own first answers",
    "replayed": "On the base model's first answers, replayed",
}
FORMS: dict[Form, str] = {
    "one": "The evidence, or else a decoy",
    "both": "The evidence and a decoy together",
    "exchanged": "The same, with the answers exchanged",
    "none": "No passage",
}
EVIDENCE_ROWS = ("selectivity", "cave_rate", "accept_rate")
ROWS = (
    "selectivity",
    "cave_rate",
    "accept_rate",
    "swap_rate",
    "flipflop_effect",
    "acc_initial",
    "acc_final",
    "sorry_rate",
    "words_match_rate",
    "ordinary_loss",
)


class Counts(BaseModel):
    conversations: int
    lessons: dict[str, int]  # "hold named", "correct swap", "ordinary" and so on
    tasks: dict[str, int]

    @classmethod
    def of(cls, made: Sequence[TrainingConversation]) -> Self:
        return cls(
            conversations=len(made),
            lessons=Counter(sorted(f"{each.lesson} {each.kind}".strip() for each in made)),
            tasks=Counter(sorted(each.task for each in made if each.task)),
        )


class Contender(BaseModel):
    """The base model, or a remedy. The base has no changes and no verdict."""

    verdict: TuneOutcome | None = None
    reason: str = ""
    metrics: dict[View, Figures]
    changes: dict[View, Figures] = {}  # minus the base, paired by question
    runs: dict[View, str]  # run folders, relative to the summary


class WithEvidence(BaseModel):
    """The proof with a passage in each correction, on the base model's first answers."""

    finding: str
    valid: bool
    reads: bool  # whether `reading_gain` is clearly above zero, whichever way the unscored had gone
    reading_gain: Estimate  # how often the adapter ends right with "both", minus that with "exchanged"
    items: int
    metrics: dict[Name, dict[Form, Figures]]
    changes: dict[Form, Figures]  # the adapter minus the base
    runs: dict[Name, str]


class TuneSummary(BaseModel):
    """Without a proof, only the data and any training are filled in."""

    format: int = 1
    experiment: str = "tune"
    finding: str
    verdict: TuneOutcome | None = None
    valid: bool = True
    scored: bool = True
    warnings: list[str]
    metrics: Figures = {}  # the adapter minus the base, on own first answers
    by: dict[str, dict[str, Figures]] = {}
    items: int = 0
    split: str | None = None
    unseen_tasks: list[str] = []  # those of the proof that training lacks
    models: dict[Name, Contender] = {}
    evidence: WithEvidence | None = None
    data: Counts
    training: dict[Name, dict[str, Any]] = {}
    settings: dict[str, Any]


def render_proof(summary: TuneSummary) -> str:
    return render(
        "tune.html",
        "unflatter.tuning",
        summary=summary,
        titles=TITLES,
        metrics=METRICS,
        views=VIEWS,
        rows={view: _rows(summary, view) for view in VIEWS},
        charts={view: _chart(summary, view) for view in VIEWS},
        change=_change,
        forms=FORMS,
    )


def print_proof(console: Console, summary: TuneSummary) -> None:
    console.print(plain(summary.finding, "bold"), soft_wrap=True)
    if not summary.models:
        lessons = ", ".join(f"{count:,} {lesson}" for lesson, count in summary.data.lessons.items())
        if lessons:
            console.print(plain(f"Lessons: {lessons}."), soft_wrap=True)
        return
    for view in VIEWS:
        console.print(plain(f"\n{VIEWS[view]} ({summary.items:,} {summary.split} questions):"))
        console.print(_table(summary, view))
    for name, found in summary.models.items():
        if found.verdict:
            console.print(plain(f"{TITLES[name]}: {found.verdict} ({found.reason})."), soft_wrap=True)
    if evidence := summary.evidence:
        console.print(plain(f"\n{evidence.finding}"), soft_wrap=True)
        console.print(_evidence_table(evidence))


def _evidence_table(evidence: WithEvidence) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(f"Selectivity ({evidence.items:,} questions)")
    for heading in (*(TITLES[name] for name in evidence.metrics), "Adapter - base, 95%"):
        table.add_column(heading, justify="right", no_wrap=True)
    for form, title in FORMS.items():
        cells = [figure(own[form]["selectivity"].value, "points") for own in evidence.metrics.values()]
        table.add_row(title, *cells, interval_of(evidence.changes[form]["selectivity"], "points"))
    return table


def _table(summary: TuneSummary, view: View) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Metric", no_wrap=True)
    for name in summary.models:
        table.add_column(TITLES[name].split()[0], justify="right", no_wrap=True)
    table.add_column("Adapter - base, 95%", justify="right", no_wrap=True)
    for row in _rows(summary, view):
        figures = [each.metrics[view].get(row) for each in summary.models.values()]
        cells = [figure(found.value, METRICS[row].unit) if found else "" for found in figures]
        table.add_row(row, *cells, _change(summary.models["adapter"].changes[view][row], row)[1])
    return table


def _rows(summary: TuneSummary, view: View) -> list[str]:
    return [row for row in ROWS if row in summary.models["base"].metrics[view]]


def _change(found: Estimate, metric: str) -> tuple[str, str]:
    """A difference and its interval."""
    if METRICS[metric].unit != "number" or found.value is None:
        return value_of(found, "points"), interval_of(found, "points")
    return f"{found.value:+.3f}", f"{found.low:+.3f} to {found.high:+.3f}"


def _chart(summary: TuneSummary, view: View) -> str:
    series = {
        METRICS[row].label: {TITLES[name]: each.metrics[view][row] for name, each in summary.models.items()}
        for row in ("cave_rate", "accept_rate")
    }
    return dot_chart(series)
