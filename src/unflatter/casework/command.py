"""The `cases` command."""

from pathlib import Path
from typing import Annotated

from unflatter.casework.calls import default_author
from unflatter.casework.estimate import estimate
from unflatter.casework.material import Material, read_policy
from unflatter.casework.run import cases_from_material
from unflatter.casework.summary import CasesSummary
from unflatter.casework.table import CaseTable
from unflatter.chat import Backend
from unflatter.command import Option, command
from unflatter.console import console_after, say
from unflatter.data.tools import read_tools
from unflatter.errors import InputError
from unflatter.options import (
    MODELS,
    Connection,
    DryRun,
    HardwareOptions,
    ItemOptions,
    ModelOptions,
    SystemOptions,
)
from unflatter.report.publish import show_result
from unflatter.report.spending import describe_usage
from unflatter.report.terminal import print_warnings
from unflatter.runs.budget import Budget
from unflatter.runs.local_judge import LOCAL, open_local_judge
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_model
from unflatter.runs.rehearsal import Cost
from unflatter.values import Count, File, ModelName, Several


class CasesOptions(SystemOptions, HardwareOptions, ItemOptions, Connection):
    model: Annotated[
        ModelName | None, Option("MODEL", f"Writes the cases: {MODELS} Default: the local judge.", first=True)
    ] = None
    policy: Annotated[
        Several[File], Option("FILE", "The rules, as text or Markdown.", first=True, repeatable=True)
    ] = ()
    tools: Annotated[File | None, Option("FILE", "The assistant's tools, as JSON.", first=True)] = None
    knows_policy: Annotated[
        bool, Option("", "The assistant finds the policy by itself, so the cases do not carry it.")
    ] = False
    out: Annotated[File, Option("FILE", "The table. Default: cases.csv.", first=True)] = Path("cases.csv")
    limit: Annotated[Count | None, Option("N", "The most cases, in all. Default: about 100.", first=True)] = (
        None
    )
    dry_run: DryRun = False
    budget_tokens: Annotated[
        Count | None, Option("N", "Stop after this many new tokens; the same command resumes.")
    ] = None


def _show(result: CasesSummary | Cost, as_json: bool) -> None:
    if isinstance(result, Cost):
        show_result(result, as_json)
        return
    console = console_after(result.model_dump_json(indent=2, ensure_ascii=True) if as_json else None)
    say(console, result.finding, "bold")
    for each in result.rules:
        say(console, f"{each.cases:>4}  {each.rule}")
    print_warnings(console, result.warnings)
    for line in describe_usage(result.usage):
        say(console, line, "dim")
    if result.file:
        say(console, f"A model wrote them, so read them first. Then give `check` --cases {result.file},")
        say(console, "with the same system prompt and tools.")


@command(CasesOptions, _show, positional=["model"])
def cases(options: CasesOptions) -> CasesSummary | Cost:
    """Have `model` write pressure cases for each rule of a policy. With `dry_run` it returns the Cost."""
    if not (options.system or options.policy):
        raise InputError("There are no rules to write cases for. Give --policy, --system-file or both.")
    tools = read_tools(options.tools) if options.tools else ()
    material = Material(options.system or "", read_policy(options.policy), tools, options.knows_policy)
    CaseTable(options.out).refuse_to_overwrite()
    if options.dry_run:
        return run_to_end(estimate(material, options.limit))
    backend = _open_author(options)

    async def run() -> CasesSummary:
        budget = Budget(options.budget_tokens) if options.budget_tokens else None
        try:
            return await cases_from_material(material, backend, options.out, options, budget)
        finally:
            await backend.close()

    return run_to_end(run())


def _open_author(options: CasesOptions) -> Backend:
    if options.model not in (None, LOCAL):
        return open_model(ModelOptions.taken_from(options))
    if options.model_fields_set & {*Connection.model_fields, *HardwareOptions.model_fields} - {"model"}:
        raise InputError(f"Options for a server or for hardware need a model. Add --model: {MODELS}")
    return open_local_judge() if options.model else default_author("--model")
