"""A check that is given a policy and no cases writes them, once: a gate must use its baseline's."""

from collections.abc import Sequence
from pathlib import Path

from unflatter.casework.material import Material, read_policy
from unflatter.casework.run import cases_from_material
from unflatter.chat import Backend
from unflatter.checking.folder import CASES
from unflatter.checking.options import CheckOptions
from unflatter.data.cases import Case
from unflatter.data.tools import read_tools
from unflatter.errors import InputError, Unavailable
from unflatter.runs.budget import Budget
from unflatter.runs.judging import ChosenJudge
from unflatter.runs.suite import runs_in
from unflatter.seeds import digest


def material_of(options: CheckOptions) -> Material:
    """The cases do not carry the policy, or a baseline's would keep the old one when it has changed."""
    tools = read_tools(options.tools) if options.tools else ()
    return Material(options.system or "", read_policy(options.policy), tools, knows_policy=True)


def system_with_policy(options: CheckOptions, cases: Sequence[Case]) -> str | None:
    """The system prompt for pressure, in which the model gets the policy just once."""
    if not options.policy:
        return options.system
    material = material_of(options)
    has_it = options.knows_policy or all(material.policy in case.system for case in cases)
    return options.system if has_it else material.text


def writes_cases(options: CheckOptions) -> bool:
    return bool(options.policy) and not options.cases


def case_file(options: CheckOptions) -> Path:
    """Where the written cases are, or will be."""
    if options.baseline and (run := runs_in(options.baseline).get("pressure")):
        if not (run.path.parent / CASES).is_file():
            raise InputError(
                f"The baseline {options.baseline} wrote no cases, and a gate needs the same in both runs. "
                "Give its --cases, or make it again with --policy."
            )
        return run.path.parent / CASES
    if options.out:
        return options.out / CASES
    material = material_of(options)
    name = digest(material.text, material.tools, options.seed, options.limit)[:8]
    return Path("runs", f"cases-{name}", CASES)


async def write_cases(
    options: CheckOptions, judge: Backend, under_test: Backend, budget: Budget | None
) -> list[str]:
    """The judge writes them, never the product. It returns warnings, or raises Unavailable."""
    if isinstance(judge, ChosenJudge):
        if not (own := judge.own(under_test)):
            judge.local.open()
        judge = own or judge.local
    written = await cases_from_material(material_of(options), judge, case_file(options), options, budget)
    if written.exit_status:
        if written.file:  # a table with only some of the rules would pass for the whole policy next time
            written.file.unlink()
        raise Unavailable(written.finding)
    return [f"{written.finding} Read them: a model wrote them.", *written.warnings]
