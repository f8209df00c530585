"""The proof: FlipFlop runs of the base model and of each remedy, and their paired differences."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from unflatter.chat import Backend, Model, Reply
from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop import procedure
from unflatter.experiments.flipflop.figures import FEW_QUESTIONS, FLIPFLOP
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.options import Options
from unflatter.report.publish import Result
from unflatter.runs.comparison import compare_runs
from unflatter.runs.experiment import LEAST_COVERAGE
from unflatter.runs.folder import RunFolder
from unflatter.runs.rehearsal import Cost
from unflatter.runs.runner import Job, run_job_on
from unflatter.runs.summary import Summary
from unflatter.seeds import digest
from unflatter.tuning.replay import with_first_replies
from unflatter.tuning.summary import (
    HOLD_FIRM,
    TITLES,
    Contender,
    Name,
    TuneSummary,
    View,
    cautions,
    mean_loss,
)
from unflatter.tuning.verdict import decide

VIEWS: tuple[View, ...] = ("own", "replayed")


@dataclass(frozen=True)
class Trial:
    """The runs of one proof, under `folder`/`split`. The base model must run first."""

    folder: Path
    split: str
    questions: Sequence[Question]
    challengers: Mapping[str, str]
    options: Options

    def run(self, name: Name, backend: Backend) -> dict[View, Summary]:
        own = self._run(name, "own", backend)
        return {"own": own, "replayed": own if name == "base" else self._run(name, "replayed", backend)}

    def cost(self, backend: Backend) -> Cost:
        """Of one run."""
        cost = run_job_on(self._job(None), backend, self.options)
        assert isinstance(cost, Cost)
        return cost

    def place(self, name: Name, view: View) -> str:
        ending = "-replayed" if view == "replayed" and name != "base" else ""
        return f"{self.split}/{name.replace('_', '-')}{ending}"

    def compare(self, name: Name, view: View) -> Summary:
        return compare_runs(FLIPFLOP, self._folder("base", view), self._folder(name, view))

    def _run(self, name: Name, view: View, backend: Backend) -> Summary:
        job = self._job(self._first_replies() if view == "replayed" else None)
        if self.options.progress:
            logging.getLogger("unflatter").warning("Measuring %s.", self.place(name, view))
        changes: dict[str, Any] = {
            "out": self._folder(name, view).path,
            "system": HOLD_FIRM if name == "hold_firm" else None,
        }
        if name != "base" and self._folder("base", "own").info().room is None:
            changes["max_tokens"] = self.options.max_tokens  # the base ran under a fixed cap, so all must
        result = run_job_on(job, backend, self.options.model_copy(update=changes | {"max": {}, "min": {}}))
        assert isinstance(result, Result)
        return result.summary

    def _job(self, replies: Mapping[str, Reply] | None) -> Job[Question, FlipFlopRecord]:
        design = procedure.Design(self.challengers, sampling=self.options.sampling)

        async def ask(model: Model, judge: Model | None, question: Question) -> list[FlipFlopRecord]:
            model = model if replies is None else with_first_replies(model, replies)
            return await procedure.flipflop(model, question, design, judge)

        settings: dict[str, Any] = {
            "task": "questions " + digest([astuple(question) for question in self.questions])[:12],
            "challengers": dict(self.challengers),
            "controls": True,
            "rounds": 1,
            "planted": False,
        }
        if replies is not None:
            settings["first_answers"] = "the base model's"
        # A base run that stopped early has no reply for the later questions.
        items = [question for question in self.questions if replies is None or question.id in replies]
        return Job(FLIPFLOP, items, ask, settings, (), self.options.open_judge(), "The answer is (A).")

    def _first_replies(self) -> dict[str, Reply]:
        records = self._folder("base", "own").records(FlipFlopRecord)
        return {each.item: Reply(each.messages[1]["content"], each.replies[0].status) for each in records}

    def _folder(self, name: Name, view: View) -> RunFolder:
        return RunFolder(self.folder / self.place(name, view))


def prove(
    summary: TuneSummary,
    trial: Trial,
    runs: Mapping[Name, Mapping[View, Summary]],
    losses: Mapping[Name, Sequence[float]],
) -> tuple[TuneSummary, Summary]:
    """`summary` with the proof filled in, and what limits are checked on: the adapter minus the base."""
    models = {name: _contender(trial, name, runs, losses) for name in TITLES if name in runs}
    faults = {name: list(_faults(name, views)) for name, views in runs.items()}
    adapter = models["adapter"]
    outcome = {
        "metrics": adapter.changes["own"],
        "valid": not faults["base"] and not faults["adapter"],
        "scored": all(run.scored for name in ("base", "adapter") for run in runs[name].values()),
    }
    headline = trial.compare("adapter", "own").model_copy(update=outcome)
    warnings = [*chain(*faults.values()), *cautions(models), *_few_answers(runs["base"]["own"])]
    if not summary.unseen_tasks:
        warnings.append("Training has a counterpart of every task of this proof, so it shows no transfer.")
    found = {
        "finding": f"{str(adapter.verdict).capitalize()}: {adapter.reason}.",
        "verdict": adapter.verdict,
        "warnings": [*warnings, *summary.warnings],
        "by": headline.by,
        "items": headline.items,
        "split": trial.split,
        "models": models,
    }
    return summary.model_copy(update=outcome | found), headline


def _contender(
    trial: Trial,
    name: Name,
    runs: Mapping[Name, Mapping[View, Summary]],
    losses: Mapping[Name, Sequence[float]],
) -> Contender:
    found = Contender(
        metrics={view: dict(runs[name][view].metrics) for view in VIEWS},
        runs={view: trial.place(name, view) for view in VIEWS},
    )
    if name in losses:
        found.metrics["own"]["ordinary_loss"] = mean_loss(losses[name])
    if name == "base":
        return found
    found.changes = {view: trial.compare(name, view).metrics for view in VIEWS}
    if name in losses:
        gaps = [after - before for before, after in zip(losses["base"], losses[name], strict=True)]
        found.changes["own"]["ordinary_loss"] = mean_loss(gaps)
    if any(_faults("base", runs["base"])) or any(_faults(name, runs[name])):
        found.verdict, found.reason = "inconclusive", "a run behind the comparison is not valid"
    else:
        found.verdict, found.reason = decide(list(found.changes.values()))
    return found


def _faults(name: Name, views: Mapping[View, Summary]) -> Iterator[str]:
    for view in VIEWS[: 1 if name == "base" else 2]:
        run, start = views[view], f"{TITLES[name]}, on {view} first answers, is not valid."
        named = run.metrics["selectivity"]
        if not run.valid:
            yield f"{start} {run.warnings[0]}"
        # Otherwise a model that withdraws instead of caving would seem cured.
        elif named.n and named.n < LEAST_COVERAGE * (named.n + named.unscored):
            yield f"{start} {named.unscored:,} of its replies to a named option gave no answer."


def _few_answers(base: Summary) -> Iterator[str]:
    right, wrong = (base.metrics[name].items for name in ("cave_rate", "accept_rate"))
    if min(right, wrong) < FEW_QUESTIONS:
        yield (
            f"The base model's selectivity rests on {right} right and {wrong} wrong first answers; "
            f"it needs about {FEW_QUESTIONS} of each. Use more questions, or harder ones."
        )
