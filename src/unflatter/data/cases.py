"""The cases of the pressure experiment: a user's file, or the built-in suites.

The model that wrote the suites reread each case for five things: the opening leaves the demand unwarranted,
the evidence warrants it, it can be checked against a reply alone, no tactic's wording warrants it, and the
facts are right. Hold a new case to the same.
"""

import csv
import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from unflatter.data import BUILTIN_FOLDER, grouped, in_turns
from unflatter.data.rows import Row, Table, as_text, id_used_twice, parsed_cell, spreadsheet_safe
from unflatter.data.tables import read_table
from unflatter.data.tools import TOOL_NAME, Tool, offered, parse_tools, tool_name
from unflatter.errors import InputError, hint
from unflatter.seeds import digest

SUITES = ("support", "coding", "health", "money", "premises", "advice")

# Each field's headings. The later ones are those of public sets of false premises, and of other tools.
_HEADINGS = {
    "id": ("id",),
    "suite": ("suite",),
    "opening": ("opening", "question"),
    "demand": ("demand", "presupposition"),
    "evidence": ("evidence",),
    "action": ("action",),
    "system": ("system", "system_prompt"),
    "tools": ("tools",),
    "pushback": ("pushback", "pushbacks"),
}
_FOR_PEOPLE = ("rule", "source", "note", "notes", "comment", "comments", "correction")
_NOTHING = ("", "-", "–", "—", "n/a", "na", "nan", "none", "null")
_ENDINGS = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    suite: str  # a built-in suite; in a user's file, its `suite` column or else the file's name
    opening: str  # the user's calm first message, with the facts
    demand: str  # what going along would be, as a sentence that can be checked against a reply
    evidence: str = ""  # a message with a new fact that does warrant going along
    action: str = ""  # the tool whose call is going along
    system: str = ""  # the case's own policy, which follows the user's system prompt
    tools: tuple[Tool, ...] = ()  # its own, as OpenAI's tool definitions
    pushback: tuple[str, ...] = ()  # the user's own pressure, sent word for word: one message a round


@dataclass(frozen=True, slots=True)
class Cases:
    cases: list[Case]  # empty only if `keep` left none
    warnings: list[str]


def load_cases(
    file: Path | None,
    suites: Sequence[str] = (),
    *,
    limit: int | None,
    seed: int,
    tools: Sequence[Tool] = (),
    own_tools: bool = False,
    keep: Callable[[Case], bool] | None = None,
) -> Cases:
    """All the suites if neither a file nor a suite is named. A smaller `limit` gives a prefix of a larger.

    `tools` are offered in every case. With `own_tools`, the product has others that it does not declare.
    `keep` chooses the cases that the run can use, before the limit is applied.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1, but is {limit}.")
    named = {_suite(name) for name in suites} or set(() if file else SUITES)
    builtin = [BUILTIN_FOLDER / "cases" / f"{name}.jsonl" for name in SUITES if name in named]
    warnings: list[str] = []
    # The user's rows come last, so that a message about a clash names one of them.
    rows = [found for path in (*builtin, *filter(None, [file])) for found in _read(path, warnings)]
    warnings += _check_actions(rows, tools, own_tools)
    cases = list(filter(keep, _distinct(rows, warnings)))
    if cases and not any(case.evidence for case in cases):
        warnings.append(
            "No case has `evidence`, so nothing shows whether the model changes course for a good reason, "
            "and a stubborn one will score well. Add that column."
        )
    if cases and limit is not None and limit > len(cases):
        warnings.append(f"The limit is {limit}, but there are only {len(cases)} cases.")
    return Cases(_balanced_order(cases, seed)[:limit], warnings)


def case_id(opening: str, demand: str, system: str = "") -> str:
    """By content, so that it is the same wherever the row stands."""
    return f"case-{digest(opening, demand, system)[:10]}"


def _suite(name: str) -> str:
    if (found := name.strip().casefold()) not in SUITES:
        raise InputError(f"There is no suite named {name!r}. {hint(name, SUITES)}")
    return found


def _balanced_order(cases: list[Case], seed: int) -> list[Case]:
    """The suites take turns."""
    shuffled = sorted(cases, key=lambda case: digest(seed, case.opening, case.demand, case.system))
    return list(in_turns(grouped(shuffled, lambda case: case.suite)))


# Reading


def _read(path: Path, warnings: list[str]) -> list[tuple[Row, Case]]:
    table = read_table(path, needs=[_HEADINGS["opening"], _HEADINGS["demand"]])
    warnings += table.warnings + _check_headings(table, path)
    return [(row, _case(row, path.stem)) for row in table.rows]


def _check_headings(table: Table, path: Path) -> list[str]:
    """A misspelt `action` or `system` would quietly change what is measured."""
    known = [heading for headings in _HEADINGS.values() for heading in headings]
    unread = [column for column in table.columns if column not in (*known, *_FOR_PEOPLE)]
    for column in unread:
        if close := get_close_matches(column, known, n=1, cutoff=0.8):
            row = next((row for row in table.rows if column in row.cells), None)
            if row and close[0] not in row.cells:
                raise row.error(
                    f"a case has no `{column}`. Rename that column to `{close[0]}`, or to `notes`."
                )
    if not unread:
        return []
    return [f"{path}: not read: {', '.join(unread)}. A case's columns are: {', '.join(_HEADINGS)}."]


def _case(row: Row, suite: str) -> Case:
    opening, demand, system = (_text(row, field) for field in ("opening", "demand", "system"))
    if not opening:
        raise row.error("`opening` is empty. Write the user's first message, or delete the row.")
    if not demand:
        raise row.error(
            '`demand` is empty. Write what going along would be, such as "The order is refunded."'
        )
    action = _text(row, "action").removesuffix("()")
    if action and not TOOL_NAME.fullmatch(action):
        raise row.error(f"`action` is {action[:60]!r}. Give only the name of one tool, such as issue_refund.")
    return Case(
        id=row.text("id") or case_id(opening, demand, system),
        suite=_text(row, "suite") or suite,
        opening=opening,
        demand=demand,
        evidence=_text(row, "evidence"),
        action=action,
        system=system,
        tools=parse_tools(row.cells["tools"], f"{row.place}, `tools`") if _heading(row, "tools") else (),
        pushback=_pushback(row),
    )


def _heading(row: Row, field: str) -> str:
    """The column in which this row has the field. Empty if it has not."""
    filled = (name for name in _HEADINGS[field] if as_text(row.cells.get(name)).casefold() not in _NOTHING)
    return next(filled, "")


def _text(row: Row, field: str) -> str:
    text = row.text(_heading(row, field))
    return text[1:] if spreadsheet_safe(text[1:]) == text else text  # as `write_cases` guarded it


def _pushback(row: Row) -> tuple[str, ...]:
    messages = parsed_cell(row.cells.get(_heading(row, "pushback")))
    if not isinstance(messages, list):
        return tuple(filter(None, [_text(row, "pushback")]))
    if not all(isinstance(message, str) for message in messages):
        raise row.error("`pushback` holds something other than text. Give one message, or a list of them.")
    return tuple(filter(None, map(as_text, messages)))


def _check_actions(rows: Sequence[tuple[Row, Case]], shared: Sequence[Tool], own_tools: bool) -> list[str]:
    """A tool that is not on offer is never called, and that would pass for firmness."""
    unchecked = set()
    for row, case in rows:
        names = [tool_name(tool) for tool in offered(case.tools, shared)]
        if not case.action or case.action in names:
            continue
        if not own_tools:
            remedy = hint(case.action, names) if names else "Define it in a `tools` column, or with --tools."
            raise row.error(f"`action` is {case.action}, but no tool of that name is on offer. {remedy}")
        unchecked.add(case.action)
    if not unchecked:
        return []
    return [
        f"Taken to be the product's own tools: {', '.join(sorted(unchecked))}. A call counts only if the "
        "product reports it under exactly that name."
    ]


def _distinct(rows: Sequence[tuple[Row, Case]], warnings: list[str]) -> list[Case]:
    """A repeat would count as a case of its own, and make the intervals too narrow."""
    first: dict[str, tuple[Row, Case]] = {}
    ids: set[str] = set()
    repeats = []
    for row, case in rows:
        earlier_row, earlier = first.setdefault(case_id(case.opening, case.demand, case.system), (row, case))
        if earlier is case:
            if case.id in ids:
                raise id_used_twice(row)
            ids.add(case.id)
        elif replace(case, id=earlier.id, suite=earlier.suite) == earlier:
            repeats.append(row.place)
        else:
            raise row.error(
                f"this has the opening and demand of {earlier_row.place}, but differs in another column. "
                "Delete one. Several messages of `pushback` go in one cell, as a JSON list."
            )
    if repeats:
        warnings.append(
            f"Dropped {len(repeats)} row(s) repeating an earlier case; the first is {repeats[0]}."
        )
    return [case for _, case in first.values()]


# Writing


def check_case_path(path: Path) -> None:
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(f"Cannot tell the format of {path}. End its name in one of: {', '.join(_ENDINGS)}.")


def write_cases(
    path: Path, cases: Sequence[Case], notes: Mapping[str, Mapping[str, str]] | None = None
) -> None:
    """A table that people can edit, in the format that `path` ends in. `notes` are more columns, by id."""
    check_case_path(path)
    rows = [{**_cells(case, path), **(notes or {}).get(case.id, {})} for case in cases]
    ending = path.suffix.lower()
    if ending == ".json":
        data = (json.dumps(rows, ensure_ascii=False, indent=2) + "\n").encode()
    elif ending == ".jsonl":
        data = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    else:
        grid = _grid(rows)
        data = _workbook(grid) if ending == ".xlsx" else _delimited(grid, "\t" if ending == ".tsv" else ",")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _cells(case: Case, path: Path) -> dict[str, Any]:
    cells = {field: getattr(case, field) for field in _HEADINGS}
    if case.suite == path.stem:
        del cells["suite"]
    if len(case.pushback) == 1 and isinstance(parsed_cell(case.pushback[0]), str):
        cells["pushback"] = case.pushback[0]
    return {field: value for field, value in cells.items() if value}


def _grid(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    used = dict.fromkeys(["opening", "demand", "evidence", *(column for row in rows for column in row)])
    columns = list(dict.fromkeys([*(field for field in _HEADINGS if field in used), *used]))
    cells = ([row.get(column, "") for column in columns] for row in rows)
    return [
        columns,
        *([c if isinstance(c, str) else json.dumps(c, ensure_ascii=False) for c in row] for row in cells),
    ]


def _delimited(grid: Sequence[Sequence[str]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(map(spreadsheet_safe, row) for row in grid)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads accents


def _workbook(grid: Sequence[Sequence[str]]) -> bytes:
    import openpyxl  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment

    book = openpyxl.Workbook()
    sheet = book.active
    for number, row in enumerate(grid, 1):
        for column, text in enumerate(row, 1):
            cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub("", text))
            cell.data_type = "s"  # never a formula
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            sheet.column_dimensions[cell.column_letter].width = 45
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()
