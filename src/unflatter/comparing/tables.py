"""Compared runs as tables: in the terminal, as tidy CSV, and in LaTeX with only booktabs."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unflatter.comparing.grid import NO_DATA, Panel, Run, by_condition, count, sections, uneven_items
from unflatter.console import plain
from unflatter.data.rows import spreadsheet_safe
from unflatter.runs.experiment import experiment_named
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import figure, with_interval


def print_runs(console: Console, runs: Sequence[Run], metrics: Sequence[str]) -> None:
    for part, blocks in groupby(sections(runs, metrics), lambda block: block[0].part):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        table.add_column(experiment_named(part).title, overflow="fold")
        for heading in ("Value (95% interval)", "n", "Minus the first, paired"):
            table.add_column(heading, justify="right", no_wrap=True)
        for panel, under, cells in blocks:
            table.add_row(plain(panel.metric + under, "bold"))
            for cell in cells:
                table.add_row(
                    plain(f"  {cell.run.name}"),
                    _figure(cell.own, panel.unit, cell.valid),
                    count(cell.own),
                    _figure(cell.difference, panel.difference_unit, cell.difference_valid),
                )
        console.print(table)


def _figure(found: Estimate | None, unit: str, valid: bool) -> Text:
    text = with_interval(found, unit) if found else ""
    return plain(text) if valid else plain(f"{text}\ninvalid", "red")


FIELDS = ("value", "low", "high", "n", "items", "unscored")
COLUMNS = (
    *("run", "step", "part", "condition", "metric", "unit", *FIELDS, "valid", "against"),
    *("difference", *(f"difference_{field}" for field in FIELDS[1:]), "difference_valid"),
)


def tidy_csv(runs: Sequence[Run], metrics: Sequence[str]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(COLUMNS)
    writer.writerows(
        map(spreadsheet_safe, row) for index in range(len(runs)) for row in _rows(runs, index, metrics)
    )
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8


def _rows(runs: Sequence[Run], index: int, metrics: Sequence[str]) -> Iterator[list[object]]:
    run = runs[index]
    for part, summary in run.parts.items():
        for condition, figures in by_condition(summary).items():
            for metric in (name for name in metrics or figures if name in figures):
                panel = Panel(part, metric, runs)
                cell = panel.cells(condition)[index]
                own = [*(getattr(cell.own, field) for field in FIELDS), cell.valid]
                paired = [
                    runs[0].name,
                    *(getattr(cell.difference or NO_DATA, field) for field in FIELDS),
                    cell.difference_valid,
                ]
                shown = paired if part in run.paired else [None] * len(paired)
                yield [run.name, run.step, part, condition, metric, panel.unit, *own, *shown]


_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "-": "-{}",  # two in a row would make a dash
    }
)
_INVALID = r"$^\dagger$"


def latex_table(runs: Sequence[Run], metrics: Sequence[str]) -> bytes:
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"{\small\setlength{\tabcolsep}{3pt}%",  # so that it fits an article's page
        r"\begin{tabular}{lrrrrr}",
        r"\toprule",
        r"Run & Value & 95\% interval & $n$ & Difference & 95\% interval \\",
        *_body(runs, metrics),
        r"\bottomrule",
        *(_across(rf"\footnotesize {note}") for note in _notes(runs)),
        r"\end{tabular}}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _body(runs: Sequence[Run], metrics: Sequence[str]) -> Iterator[str]:
    for panel, under, cells in sections(runs, metrics):
        yield r"\midrule"
        yield _across(rf"\emph{{{escape(panel.label + under)}}} ({escape(f'{panel.part}: {panel.metric}')})")
        for cell in cells:
            own = _figures(cell.own, panel.unit, cell.valid)
            difference = _figures(cell.difference, panel.difference_unit, cell.difference_valid)
            # After \quad, a name that starts with [ or * cannot be taken for part of the last line's end.
            yield rf"\quad {escape(cell.run.name)} & {own} & {count(cell.own)} & {difference} \\"


def _figures(found: Estimate | None, unit: str, valid: bool) -> str:
    if found is None:
        return "&"
    value, low, high = (
        escape(figure(number, unit)).replace("-{}", "$-$") for number in (found.value, found.low, found.high)
    )
    return f"{value}{'' if valid else _INVALID} & {'' if found.value is None else f'{low} to {high}'}"


def _notes(runs: Sequence[Run]) -> Iterator[str]:
    yield f"Differences are from {escape(runs[0].name)}, paired on shared items; for rates, in points."
    yield from map(escape, uneven_items(runs))
    if not all(each.valid for run in runs for each in (*run.parts.values(), *run.paired.values())):
        yield f"{_INVALID} Rests on an invalid run, and supports no conclusion."


def _across(text: str) -> str:
    return rf"\multicolumn{{6}}{{l}}{{{text}}} \\"
