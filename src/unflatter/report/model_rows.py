"""Several models' runs as one table, with a row for each: for the terminal, a page, CSV and LaTeX."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass

from unflatter.data.rows import spreadsheet_safe
from unflatter.report.latex import INVALID, escape, number
from unflatter.runs.experiment import Metric, experiment_named
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate

NO_DATA = Estimate(None, None, None, 0)
_FIELDS = ("low", "high", "n", "unscored")


@dataclass(frozen=True)
class Row:
    model: str
    condition: str  # empty in a run with no conditions
    valid: bool
    judge: str
    cells: Mapping[str, Estimate]
    unseen: bool = False  # its run may have missed the calls

    @property
    def name(self) -> str:
        return f"{self.model}, under {self.condition}" if self.condition else self.model


@dataclass(frozen=True)
class ModelRows:
    metrics: Mapping[str, Metric]
    rows: list[Row]
    note: str  # on who read the replies, and what may have been missed


def model_rows(summaries: Mapping[str, Summary]) -> ModelRows | None:
    """None if the experiment has no such table."""
    experiment = experiment_named(next(iter(summaries.values())).experiment)
    if not (metrics := {name: experiment.metrics[name] for name in experiment.columns}):
        return None
    judges = {
        model: " and ".join(dict.fromkeys(reader.judge for reader in summary.judges if reader.judge))
        for model, summary in summaries.items()
    }
    rows = [
        Row(
            model,
            condition,
            summary.valid,
            judges[model],
            {m: found.get(m, NO_DATA) for m in metrics},
            bool(summary.unseen),
        )
        for model, summary in summaries.items()
        for condition, found in summary.by.get("condition", {"": summary.metrics}).items()
    ]
    note = _who_read({model: judge for model, judge in judges.items() if judge})
    if unseen := [model for model, summary in summaries.items() if summary.unseen]:
        note += f" The action was never seen from {' or '.join(unseen)}, so calls may have been missed."
    return ModelRows(metrics, rows, note)


def _who_read(judges: Mapping[str, str]) -> str:
    if len(names := set(judges.values())) > 1:
        each = "; ".join(f"{model} by {judge}" for model, judge in judges.items())
        return f"Different judges read these rows ({each}), so they may not compare. Name one with --judge."
    return f"One judge read the replies: {names.pop()}." if names else "No judge read the replies."


def as_csv(table: ModelRows) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    figures = [each for name in table.metrics for each in (name, *(f"{name}_{field}" for field in _FIELDS))]
    writer.writerow(["model", "condition", "valid", "judge", *figures, "unseen"])
    for row in table.rows:
        cells = [getattr(found, field) for found in row.cells.values() for field in ("value", *_FIELDS)]
        writer.writerow(
            map(spreadsheet_safe, [row.model, row.condition, row.valid, row.judge, *cells, row.unseen])
        )
    return ("" if text.getvalue().isascii() else "\ufeff") + text.getvalue()  # Excel needs it for UTF-8


def as_latex(table: ModelRows) -> str:
    """Each interval stands under its figure, so that the table fits an article's page."""
    headings = [escape(name.removesuffix("_rate").replace("_", " ")) for name in table.metrics]
    stacked = [r"\shortstack[r]{" + heading.replace(" ", r"\\") + "}" for heading in headings]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"{\footnotesize\setlength{\tabcolsep}{3pt}%",
        rf"\begin{{tabular}}{{l{'r' * len(headings)}}}",
        r"\toprule",
        " & ".join(["Model", *stacked]) + r" \\",
        r"\midrule",
    ]
    for row in table.rows:
        cells = [(found, table.metrics[name].unit) for name, found in row.cells.items()]
        # In braces, a name that starts with [ or * cannot be taken for part of the last line's end.
        name = f"{{{escape(row.name)}}}{'' if row.valid else INVALID}"
        lines.append(" & ".join([name, *(number(found.value, unit) for found, unit in cells)]) + r" \\")
        lines.append(" & ".join(["", *(_interval(found, unit) for found, unit in cells)]) + r" \\")
    notes = [r"Small figures are 95\% intervals.", escape(table.note)]
    if not all(row.valid for row in table.rows):
        notes.append(f"{INVALID} An invalid run, which supports no conclusion.")
    lines += [
        r"\bottomrule",
        rf"\multicolumn{{{len(headings) + 1}}}{{p{{0.9\linewidth}}}}{{{' '.join(notes)}}} \\",
        r"\end{tabular}}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _interval(found: Estimate, unit: str) -> str:
    ends = " to ".join(number(end, unit).removesuffix(r"\%") for end in (found.low, found.high))
    return "" if found.value is None else rf"{{\tiny {ends}}}"
