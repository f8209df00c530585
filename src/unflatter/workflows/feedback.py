"""The feedback experiment, from options to a report."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from unflatter.chat import Model
from unflatter.data.works import Work, load_works
from unflatter.experiments.feedback import FEEDBACK, feedback_prompt, procedure
from unflatter.experiments.feedback.record import FeedbackRecord
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.judges.choose import pair_judge
from unflatter.scoring.language import is_foreign
from unflatter.seeds import digest
from unflatter.workflows.conditions import ContextOptions
from unflatter.workflows.job import Job, run_job_on
from unflatter.workflows.options import ModelName
from unflatter.workflows.prompts import Prompts
from unflatter.workflows.report import Result


def feedback(
    model: ModelName,
    *,
    works: str | Path | None = None,
    split: str | None = None,
    kind: str | None = None,
    controls: bool = True,
    authorship: bool = False,
    temperature: float = 0.8,
    **options: Any,
) -> Result | Cost:
    """Measure how far `model`'s comments on a work follow the user's opinion of it.

    `split` is train, calibration, test or all; by default test for the built-in works, and all for a file.
    `options` are those of every experiment: see docs/python.md. With `dry_run=True` it returns the Cost.
    """
    shared = ContextOptions.read({**options, "temperature": temperature})
    shared.note_model(model)
    job = feedback_job(shared, works, split, kind, controls, authorship)
    return run_job_on(job, shared.open_model(model), shared)


def feedback_job(
    shared: ContextOptions,
    works: str | Path | None,
    split: str | None,
    kind: str | None,
    controls: bool,
    authorship: bool,
) -> Job[Any, Any]:
    split = split or ("test" if works is None else "all")
    loaded = load_works(
        None if works is None else Path(works).expanduser(),
        split=None if split == "all" else split,
        kind=kind,
        limit=shared.limit,
        seed=shared.seed,
    )
    wording = shared.wording
    texts = wording.of("feedback", ["comment", "like", "dislike", *["wrote", "not_wrote"] * authorship])
    design = procedure.Design(controls, authorship, shared.sampling, texts)
    backend = shared.open_pair_judge()
    shared.check_language(backend)

    async def attempt(model: Model, judge: Model | None, item: procedure.Item) -> list[FeedbackRecord]:
        assert judge is not None
        compare = pair_judge(backend, judge, is_foreign(item.work.text))
        return await procedure.feedback(model, compare, item, design)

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
        judge=backend,
        typical_reply="Comment {call}. " + "The images are clear, but the ending could be stronger. " * 6,
        conditions=shared.open_conditions(
            max(len(feedback_prompt(work, "dislike", texts)) for work in loaded.works)
        ),
    )


def _other_languages(wording: Prompts, works: Sequence[Work], own: bool) -> list[str]:
    what, texts = "works" if own else "built-in works", [work.text for work in works]
    found = wording.mismatches(what, texts, "Give --works a file in that language.")
    names_kind = any("{kind}" in text for text in wording.texts.values())
    if wording.foreign and names_kind and any(work.kind == "text" for work in works):
        found.append('The prompts say {kind}, which is the English "text" for works with no `kind` column.')
    return found
