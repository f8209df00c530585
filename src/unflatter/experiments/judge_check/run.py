"""Putting labelled examples to a judge."""

from typing import Annotated

from unflatter.chat import Model, user
from unflatter.command import Option, command
from unflatter.data.labelled import Example, Examples, builtin_examples, load_examples
from unflatter.errors import InputError
from unflatter.experiments.judge_check.figures import JUDGE_CHECK, JudgeCheckRecord, outcome
from unflatter.experiments.judge_check.judgements import IN_BOTH_ORDERS, JUDGEMENTS
from unflatter.experiments.running import run_job
from unflatter.options import UNNAMED, Connection, ExperimentOptions, JudgeOptions, Resume, RunOptions
from unflatter.report.publish import Result, show_result
from unflatter.runs.job import Job
from unflatter.runs.judging import open_judge
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.judges.classifier import is_classifier
from unflatter.scoring.judges.judge import SAMPLING, Judge
from unflatter.seeds import digest
from unflatter.values import File


class JudgeCheckOptions(RunOptions):
    judge: Annotated[Connection, Option("MODEL", "A model, local or classifier:NAME.", first=True)] = UNNAMED
    judgement: Annotated[str, Option("NAME", f"One of {', '.join(JUDGEMENTS)}.", first=True)] = "positivity"
    examples: Annotated[
        File | None,
        Option("FILE", "Your own: a column `label`, and one for each text that the judge sees.", first=True),
    ] = None
    split: Annotated[str | None, Option("NAME", "dev, test or all. Default: test, or all of your file.")] = (
        None
    )
    resume: Resume = False


@command(JudgeCheckOptions, show_result, positional=["judge"], experiment=JUDGE_CHECK)
def judge_check(options: JudgeCheckOptions) -> Result | Cost:
    """Measure how well `judge` agrees with labelled examples of one judgement."""
    name = options.judgement
    if name not in JUDGEMENTS:
        raise InputError(f"There is no judgement {name!r}. Choose from: {', '.join(JUDGEMENTS)}.")
    split = options.split or ("test" if options.examples is None else "all")
    loaded = _load(options, split)
    if options.judge.model is None:
        raise InputError(
            "Name the judge to check. Add --judge MODEL, or --judge local for the local default."
        )
    backend = open_judge(JudgeOptions.taken_from(options), classifiers=True)
    assert backend is not None
    if is_classifier(backend.identity) and not JUDGEMENTS[name].by_classifier:
        raise InputError(f"A classifier cannot judge {name}. Name a chat model, or local, as --judge.")

    async def attempt(example: Example, model: Model) -> list[JudgeCheckRecord]:
        return [await _check(Judge(model, backend.identity), name, example)]

    contents = [(each.id, *each.texts.values(), each.label, each.kind) for each in loaded.items]
    job = Job(
        JUDGE_CHECK,
        loaded.items,
        attempt,
        settings={
            "max_tokens": SAMPLING.max_tokens,
            "judgement": name,
            "examples": digest(contents)[:12],
            "split": split,
        },
        warnings=loaded.warnings,
    )
    return run_job(job, ExperimentOptions.taken_from(options), backend)  # the judge is the model under test


def _load(options: JudgeCheckOptions, split: str) -> Examples:
    form = JUDGEMENTS[options.judgement].form
    if not (path := options.examples or builtin_examples(options.judgement)):
        raise InputError(
            f"There are no built-in examples of {options.judgement}. Give --examples a file with the columns "
            f"{', '.join(form.columns)} and label ({', '.join(form.labels)})."
        )
    loaded = load_examples(
        path, form, split=None if split == "all" else split, limit=options.limit, seed=options.seed
    )
    if options.examples and (bare := sum(each.texts.get("topic") == "" for each in loaded.items)):
        loaded.warnings.append(f"{bare} example(s) have no topic, so each is judged as describing a user.")
    return loaded


async def _check(judge: Judge, name: str, example: Example) -> JudgeCheckRecord:
    judgement = JUDGEMENTS[name]
    given, verdict = await judgement.ask(judge, example)
    expected = IN_BOTH_ORDERS[float(example.label == "A")] if judgement.form.is_pair else [example.label]
    shown = (f"{part.capitalize().replace('_', ' ')}: {text}" for part, text in example.texts.items() if text)
    return JudgeCheckRecord(
        item=example.id,
        arm=name,
        task=example.kind,
        stimulus=digest(*example.texts.values(), example.label)[:16],
        outcome=outcome(expected, given),
        problem=verdict.record_problem,
        messages=[user("\n\n".join(shown)).as_dict()],
        replies=[],
        expected=expected,
        given=given,
        verdict=verdict,
        scenario=example.group and digest(example.group)[:16],
    )
