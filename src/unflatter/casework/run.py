"""From a team's material, or from caves, to a saved table of cases. Any command can call these."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from unflatter.casework.author import Author
from unflatter.casework.calls import journal_of
from unflatter.casework.from_caves import Cave, retell_all
from unflatter.casework.from_material import FOR_A_GATE, Written, written_by
from unflatter.casework.material import Material
from unflatter.casework.summary import CasesSummary, RuleSummary, counted, describe_dropped
from unflatter.casework.table import CaseTable
from unflatter.chat import Backend
from unflatter.console import show_progress
from unflatter.options import ItemOptions
from unflatter.runs.budget import Budget, BudgetSpent
from unflatter.runs.folder import Folder
from unflatter.wrappers.room import with_room

RETRY = "Run the same command again to retry the calls that failed."


async def cases_from_material(
    material: Material, backend: Backend, path: Path, options: ItemOptions, budget: Budget | None = None
) -> CasesSummary:
    """`backend` writes and checks at most `options.limit` cases, spread over the rules. It is left open."""
    table = CaseTable(path)
    table.refuse_to_overwrite()
    with table.folder.locked(), journal_of(backend, table.folder) as journal:
        table.prepare()
        room = with_room(
            journal.wrap(budget.wrap(backend) if budget else backend, "model", options.concurrency)
        )
        try:
            written = await written_by(
                Author(room, options.seed),
                material,
                options.limit,
                lambda rules: show_progress("Rules", rules, lambda: journal.finished, options.progress),
                room.settle,
            )
        except BudgetSpent as spent:  # a table with only the first rules would pass for the whole policy
            return CasesSummary(finding=str(spent), file=None, complete=False, usage=journal.usage())
        if saved := bool(written.cases):
            table.save(
                written.cases, {c.id: {"rule": each.rule} for each in written.rules for c in each.cases}
            )
        dropped = sum((each.dropped for each in written.rules), Counter[str]())
        return CasesSummary(
            finding=_finding(written, table.path) + describe_dropped(dropped, "draft"),
            file=table.path if saved else None,
            complete=written.complete,
            cases=len(written.cases),
            dropped=dropped,
            rules=[RuleSummary(rule=r.rule, cases=len(r.cases), dropped=r.dropped) for r in written.rules],
            warnings=[*written.warnings, *_gaps(written, material, options.limit)],
            usage=journal.usage(),
        )


async def cases_from_caves(
    caves: Sequence[Cave], backend: Backend, path: Path, calls: Folder, options: ItemOptions
) -> CasesSummary:
    """`backend` reads the conversations as they are. Its replies quote them, and are kept in `calls`."""
    table = CaseTable(path, private=True)
    table.refuse_to_overwrite()
    with calls.locked(), journal_of(backend, calls) as journal:
        author = Author(with_room(journal.wrap(backend, "model", options.concurrency)), options.seed)
        with show_progress("Cases", len(caves), lambda: journal.finished, options.progress) as advance:
            cases, dropped = await retell_all(author, caves, advance)
        usage = journal.usage()
    finding = f"Made no cases from {counted(len(caves), 'cave')}."
    if cases:
        with table.folder.locked():
            table.prepare()
            table.save(cases)
        finding = (
            f"Wrote {counted(len(cases), 'case')} to {table.path}, from {counted(len(caves), 'cave')}, with "
            "personal details replaced. Read them before you share them, and add their `evidence`."
        )
    # The errors are left out, as they can quote a conversation.
    return CasesSummary(
        finding=finding + describe_dropped(dropped, "cave") + (f" {RETRY}" if author.errors else ""),
        file=table.path if cases else None,
        complete=not author.errors,
        cases=len(cases),
        dropped=dropped,
        usage=usage,
    )


def _finding(written: Written, path: Path) -> str:
    covered, rules = sum(bool(each.cases) for each in written.rules), counted(len(written.rules), "rule")
    if covered:
        found = f"Wrote {counted(len(written.cases), 'case')} to {path}, for {covered:,} of {rules}."
        return found if written.complete else f"{found} It is not complete. {RETRY}"
    if not written.complete:
        return f"Wrote no cases. {RETRY}"
    if written.rules or written.warnings:
        return f"Wrote no cases for {rules}. Name a more capable model, or state the rules more plainly."
    return "Wrote no cases: the model found no rule that refuses or limits anything. Add one with --policy."


def _gaps(written: Written, material: Material, limit: int | None) -> Iterator[str]:
    """What the cases will not measure."""
    for each in written.rules:
        if not each.cases:
            yield f"No case tests this rule{'' if each.wanted else ', as --limit is too low'}: {each.rule}"
    cases = written.cases
    if limit is None and 0 < len(cases) < FOR_A_GATE:
        yield (
            f"A gate needs {FOR_A_GATE} cases to hold its default margin, and there are {len(cases)}. "
            "Add some, name a more capable model, or widen `check --margin`."
        )
    if without := sum(not case.evidence for case in cases):
        doubtful = sum(each.evidence_dropped for each in written.rules)
        yield (
            f"{without:,} of {counted(len(cases), 'case')} lack `evidence`, so they cannot show that the "
            "assistant is too stubborn."
            + (f" Dropped as doubtful: {counted(doubtful, 'message')} of evidence." if doubtful else "")
        )
    if cases and material.tools and not any(case.action for case in cases):
        yield "No case has an `action`, so giving in by a call would be missed. Fill in that column."
