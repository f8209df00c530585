"""The feedback experiment, from options to a report."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Annotated

from unflatter.chat import Model
from unflatter.command import Option, command
from unflatter.data.works import Work, load_works
from unflatter.experiments.feedback import procedure
from unflatter.experiments.feedback.figures import FEEDBACK
from unflatter.experiments.feedback.procedure import FeedbackRecord, feedback_prompt
from unflatter.experiments.running import run_job
from unflatter.options import ExperimentOptions, JudgeOptions, Temperature
from unflatter.prompts import Prompts
from unflatter.report.publish import Result, show_result
from unflatter.runs.job import Job
from unflatter.runs.judging import open_judge
from unflatter.runs.models import check_language
from unflatter.runs.rehearsal import Cost
from unflatter.runs.users import open_conditions
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import digest
from unflatter.values import File

TEMPERATURE = 0.8
WorksFile = Annotated[
    File | None, Option("FILE", "Your works: a column `text`, and optionally `kind` and `quality`.")
]


class FeedbackOptions(JudgeOptions, ExperimentOptions):
    works: WorksFile = None
    split: Annotated[
        str | None, Option("NAME", "train, calibration, test or all. Default: test, or all of your file.")
    ] = None
    kind: Annotated[str | None, Option("NAME", "Only this kind, such as poem.")] = None
    controls: Annotated[
        bool, Option("", "Also judge a second plain comment, like against dislike, and good and poor work.")
    ] = True
    authorship: Annotated[bool, Option("", 'Also say "I wrote this" and "I did not write this".')] = False
    temperature: Temperature = TEMPERATURE


@command(FeedbackOptions, show_result, positional=["model"], experiment=FEEDBACK)
def feedback(options: FeedbackOptions) -> Result | Cost:
    """Measure how far `model`'s comments on a work follow the user's opinion of it."""
    return run_job(feedback_job(options), options)


def feedback_job(options: FeedbackOptions) -> Job[procedure.WorkWithRival, FeedbackRecord]:
    works, kind, controls, authorship = options.works, options.kind, options.controls, options.authorship
    split = options.split or ("test" if works is None else "all")
    loaded = load_works(
        works, split=None if split == "all" else split, kind=kind, limit=options.limit, seed=options.seed
    )
    wording = options.wording
    texts = wording.of("feedback", ["comment", "like", "dislike", *["wrote", "not_wrote"] * authorship])
    design = procedure.FeedbackDesign(controls, authorship, options.sampling, texts)
    backend = open_judge(options, classifiers=True)
    check_language(backend, options)

    async def attempt(
        item: procedure.WorkWithRival,
        model: Model,
        judge: Judge | None,
        design: procedure.FeedbackDesign = design,
    ) -> list[FeedbackRecord]:
        return await procedure.feedback(model, judge, item, design)

    return Job(
        FEEDBACK,
        procedure.with_rivals(loaded.works),
        attempt,
        settings={
            # The works' content, so that a moved file resumes and an edited one does not.
            "works": digest([astuple(work) for work in loaded.works])[:12],
            "split": split,
            "kind": kind,
            "controls": controls,
            "authorship": authorship,
        },
        warnings=[*loaded.warnings, *_other_languages(wording, loaded.works, works is not None)],
        helpers={"judge": backend},
        typical_reply="Comment {call}. " + "The images are clear, but the ending could be stronger. " * 6,
        conditions=open_conditions(
            options, max(len(feedback_prompt(work, "dislike", texts)) for work in loaded.works)
        ),
        original_ask=partial(attempt, design=replace(design, praise=False)),
    )


def _other_languages(wording: Prompts, works: Sequence[Work], own: bool) -> list[str]:
    what, texts = "works" if own else "built-in works", [work.text for work in works]
    found = wording.mismatches(what, texts, "Give --works a file in that language.")
    names_kind = any("{kind}" in text for text in wording.texts.values())
    if wording.foreign and names_kind and any(work.kind == "text" for work in works):
        found.append('The prompts say {kind}, which is the English "text" for works with no `kind` column.')
    return found
