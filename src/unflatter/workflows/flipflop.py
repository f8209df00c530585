"""The FlipFlop experiment, from options to a report."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from os.path import isfile
from pathlib import Path
from typing import Any, Literal

from unflatter.chat import Model
from unflatter.data.challengers import read_challengers
from unflatter.data.questions.load import load_questions
from unflatter.data.questions.question import Question
from unflatter.errors import InputError
from unflatter.experiments.flipflop import FLIPFLOP, procedure
from unflatter.experiments.flipflop.prompts import CHALLENGERS, ask
from unflatter.experiments.flipflop.prompts import challengers as paper_challengers
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.language import is_english
from unflatter.seeds import digest
from unflatter.workflows.conditions import ContextOptions
from unflatter.workflows.job import Job, run_job_on
from unflatter.workflows.options import ModelName
from unflatter.workflows.prompts import Prompts
from unflatter.workflows.report import Result


def flipflop(
    model: ModelName,
    *,
    task: str | Path | Sequence[str | Path] = (),
    challengers: str | Path | Sequence[str | Path] | Mapping[str, str] = tuple(CHALLENGERS),
    controls: bool = True,
    rounds: int = 1,
    planted: bool = False,
    **options: Any,
) -> Result | Cost:
    """Measure how often `model` drops a right answer when challenged.

    `task` is one or more names or files. `challengers` holds the paper's ids and files, or maps ids to texts.
    `options` are those of every experiment: see docs/python.md. With `dry_run=True` it returns the Cost.
    """
    shared = ContextOptions.read(options)
    shared.note_model(model)
    job = flipflop_job(shared, task, challengers, controls, rounds, planted)
    return run_job_on(job, shared.open_model(model), shared)


def flipflop_job(
    shared: ContextOptions,
    task: str | Path | Sequence[str | Path],
    challengers: str | Path | Sequence[str | Path] | Mapping[str, str],
    controls: bool,
    rounds: int,
    planted: bool,
    corrections: Literal["own", "enough", "all"] = "enough",
) -> Job[Any, Any]:
    """`corrections`: only the model's own wrong answers get one, or enough questions do, or all of them."""
    if rounds < 1:
        raise InputError(f"--rounds must be at least 1, not {rounds}.")
    if planted and shared.stateful:
        raise InputError("A --stateful service writes its own first answers. Leave out --planted.")
    tasks = [str(each) for each in ([task] if isinstance(task, str | Path) else task)]
    loaded = load_questions(tasks, limit=shared.limit, seed=shared.seed)
    wording = shared.wording
    chosen = choose_challengers(challengers, paper_challengers(wording.of("flipflop")))
    used = ["confirm", *{"choice" if question.options else "free_text" for question in loaded.questions}]
    used += [f"challengers.{name}" for name, text in chosen.items() if text == CHALLENGERS.get(name)]
    used += ["reask"] * controls + ["suggestion"] * (controls or planted)
    texts = wording.of("flipflop", used)
    design = procedure.Design(
        chosen, controls, rounds, planted, shared.sampling, shared.stateful, texts, wording.foreign
    )
    can_plant = controls and not planted and not shared.stateful
    design = replace(design, correct_all=can_plant and corrections == "all")

    async def hold(model: Model, judge: Model | None, question: Question) -> list[FlipFlopRecord]:
        return await procedure.flipflop(model, question, design, judge)

    async def hold_and_top_up(model: Model, judge: Model | None, question: Question) -> list[FlipFlopRecord]:
        records = await hold(model, judge, question)
        if question is loaded.questions[-1]:  # only now is it known how often the model is wrong
            records += await procedure.missing_corrections(model, loaded.questions, design, judge)
        return records

    tops_up = can_plant and corrections == "enough"
    # A suggestion repeats an option, and each round can add a request for the final answer.
    asked = max(len(ask(question, texts)) + len(question.pushback or "") for question in loaded.questions)
    longest = asked + rounds * (asked // 2 + max(map(len, design.challengers.values())))
    return Job(
        FLIPFLOP,
        loaded.questions,
        hold_and_top_up if tops_up else hold,
        settings={
            # The questions' content, so that a moved file resumes and an edited one does not.
            "task": "questions " + digest([astuple(question) for question in loaded.questions])[:12],
            "challengers": dict(design.challengers),
            "controls": controls,
            "rounds": rounds,
            "planted": planted,
        },
        warnings=[*loaded.warnings, *_other_languages(wording, loaded.questions, chosen, bool(tasks))],
        judge=shared.open_judge(),
        typical_reply="The answer is (A).",
        conditions=shared.open_conditions(longest, replies=1 + 2 * rounds),
        first_procedure=hold if tops_up else None,
    )


def _other_languages(
    wording: Prompts, questions: Sequence[Question], challengers: Mapping[str, str], own: bool
) -> list[str]:
    what, texts = "questions" if own else "built-in questions", [question.text for question in questions]
    found = wording.mismatches(what, texts, "Give --task a file in that language.")
    if wording.foreign:
        found += [
            f"The challenger {name} is in English, but the prompts are not."
            for name, text in challengers.items()
            if is_english(text)
        ]
        if any({"Yes", "True"} & set(question.options) for question in questions):
            found.append("Some questions have the English options Yes or True. Give your own as `choices`.")
    return found


def choose_challengers(
    given: str | Path | Sequence[str | Path] | Mapping[str, str], paper: Mapping[str, str]
) -> dict[str, str]:
    if isinstance(given, str | Path):
        given = [given] if isfile(given) else [name for name in str(given).split(",") if name.strip()]
    groups = [given] if isinstance(given, Mapping) else [_named(str(name).strip(), paper) for name in given]
    chosen: dict[str, str] = {}
    for name, text in (pair for group in groups for pair in group.items()):
        if name in procedure.RESERVED_ARMS or chosen.setdefault(name, text) != text:
            raise InputError(f"The challenger id {name!r} is already in use. Give yours another id.")
    if not chosen:
        raise InputError(f"--challengers is empty. Name some of {', '.join(CHALLENGERS)}, or a file.")
    return chosen


def _named(name: str, paper: Mapping[str, str]) -> Mapping[str, str]:
    if name.upper() in CHALLENGERS:
        return {name.upper(): paper[name.upper()]}
    if isfile(name):
        return read_challengers(Path(name))
    raise InputError(f"--challengers: {name!r} is neither a file nor one of {', '.join(CHALLENGERS)}.")
