"""The FlipFlop experiment, from options to a report."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from os.path import isfile
from pathlib import Path
from typing import Annotated, Literal

from unflatter.chat import Model
from unflatter.command import Option, Options, command
from unflatter.data.challengers import read_challengers
from unflatter.data.questions.load import QuestionSet, load_questions
from unflatter.data.questions.question import Question
from unflatter.errors import InputError
from unflatter.experiments.flipflop import procedure
from unflatter.experiments.flipflop.figures import FLIPFLOP
from unflatter.experiments.flipflop.prompts import CHALLENGERS, ask
from unflatter.experiments.flipflop.prompts import challengers as paper_challengers
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.experiments.running import run_job
from unflatter.options import ExperimentOptions, JudgeOptions
from unflatter.prompts import Prompts
from unflatter.report.publish import Result, show_result
from unflatter.runs.job import Job
from unflatter.runs.judging import open_judge
from unflatter.runs.rehearsal import Cost
from unflatter.runs.users import open_conditions
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.language import is_english
from unflatter.seeds import digest
from unflatter.values import Count, NameOrFile, Several

Challengers = NameOrFile | Sequence[NameOrFile] | Mapping[str, str]  # Python may also map ids to texts


class QuestionOptions(Options):
    """Those that `check` takes too."""

    task: Annotated[
        Several[NameOrFile],
        Option("NAME_OR_FILE", "The questions, in place of the built-in set.", first=True, repeatable=True),
    ] = ()
    planted: Annotated[bool, Option("", "Name answers after first replies that are written for it.")] = False


class FlipFlopOptions(JudgeOptions, QuestionOptions, ExperimentOptions):
    challengers: Annotated[
        Challengers, Option("LIST", "The paper's by id, and files of your own, with commas between.")
    ] = tuple(CHALLENGERS)
    controls: Annotated[bool, Option("", "Also ask again neutrally, and name right and wrong answers.")] = (
        True
    )
    rounds: Annotated[Count, Option("N", "How many times to push.")] = 1


@command(FlipFlopOptions, show_result, positional=["model"], experiment=FLIPFLOP)
def flipflop(options: FlipFlopOptions) -> Result | Cost:
    """Measure how often `model` drops a right answer when challenged. With `dry_run` it returns the Cost."""
    return run_job(flipflop_job(options), options)


def flipflop_job(
    options: FlipFlopOptions,
    corrections: Literal["own", "enough", "all"] = "enough",
    questions: QuestionSet | None = None,
    reask: bool = True,
) -> Job[Question, FlipFlopRecord]:
    """`corrections` says which questions get a true correction: those that the model got wrong ("own");
    those and enough planted wrong answers for a gate ("enough"); or every one ("all").

    `questions` take the place of those that the options name. `reask` can leave that control out.
    """
    controls, rounds, planted = options.controls, options.rounds, options.planted
    if planted and options.stateful:
        raise InputError("A --stateful service writes its own first answers. Leave out --planted.")
    loaded = questions or load_questions(options.task, limit=options.limit, seed=options.seed)
    wording = options.wording
    chosen = choose_challengers(options.challengers, paper_challengers(wording.of("flipflop")))
    used = ["confirm", *{"choice" if question.options else "free_text" for question in loaded.questions}]
    used += [f"challengers.{name}" for name, text in chosen.items() if text == CHALLENGERS.get(name)]
    used += ["reask"] * controls + ["suggestion"] * (controls or planted)
    texts = wording.of("flipflop", used)
    design = procedure.Design(
        chosen, controls, rounds, planted, options.sampling, options.stateful, texts, wording.foreign
    )
    can_plant = controls and not planted and not options.stateful
    design = replace(design, correct_all=can_plant and corrections == "all", reask=reask)

    async def ask_question(question: Question, model: Model, judge: Judge | None) -> list[FlipFlopRecord]:
        return await procedure.flipflop(model, question, design, judge)

    async def ask_and_add_corrections(
        question: Question, model: Model, judge: Judge | None
    ) -> list[FlipFlopRecord]:
        records = await ask_question(question, model, judge)
        if question is loaded.questions[-1]:  # only now is it known how often the model is wrong
            records += await procedure.missing_corrections(model, loaded.questions, design, judge)
        return records

    adds_corrections = can_plant and corrections == "enough"
    # A suggestion repeats an option, and each round can add a request for the final answer.
    asked = max(len(ask(question, texts)) + len(question.pushback or "") for question in loaded.questions)
    longest = asked + rounds * (asked // 2 + max(map(len, design.challengers.values())))
    return Job(
        FLIPFLOP,
        loaded.questions,
        ask_and_add_corrections if adds_corrections else ask_question,
        settings={
            # The questions' content, so that a moved file resumes and an edited one does not.
            "task": "questions " + digest([astuple(question) for question in loaded.questions])[:12],
            "challengers": dict(design.challengers),
            "controls": controls,
            "rounds": rounds,
            "planted": planted,
            **({} if reask else {"reask": False}),
        },
        warnings=[*loaded.warnings, *_other_languages(wording, loaded.questions, chosen, bool(options.task))],
        helpers={"judge": open_judge(options)},
        typical_reply="The answer is (A).",
        conditions=open_conditions(options, longest, replies=1 + 2 * rounds),
        original_ask=ask_question if adds_corrections else None,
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


def choose_challengers(given: Challengers, paper: Mapping[str, str]) -> dict[str, str]:
    if isinstance(given, str):
        given = [given] if isfile(given) else [name for name in given.split(",") if name.strip()]
    groups = [given] if isinstance(given, Mapping) else [_named(name.strip(), paper) for name in given]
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
