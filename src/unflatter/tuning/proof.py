"""The proof: FlipFlop runs of the base model and of each remedy, their paired differences, and a verdict."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import sqrt
from statistics import fmean, stdev

from scipy.special import stdtrit

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.data.questions.load import QuestionSet
from unflatter.data.questions.question import Question
from unflatter.errors import InputError
from unflatter.experiments.flipflop.figures import FEW_QUESTIONS, FLIPFLOP
from unflatter.experiments.flipflop.prompts import HOLD_FIRM
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.experiments.flipflop.run import FlipFlopOptions, flipflop_job
from unflatter.experiments.running import run_job
from unflatter.report.publish import Result
from unflatter.runs.comparison import compare_runs
from unflatter.runs.experiment import LEAST_COVERAGE
from unflatter.runs.folder import RunFolder
from unflatter.runs.job import Job
from unflatter.runs.rehearsal import Cost
from unflatter.runs.summary import Summary
from unflatter.scoring.judges.judge import Judge
from unflatter.stats.intervals import TAIL, Estimate, estimate
from unflatter.stats.measure import Measure, since
from unflatter.tuning import evidence
from unflatter.tuning.folder import TuneFolder, open_shared
from unflatter.tuning.options import TuneOptions
from unflatter.tuning.split import Split
from unflatter.tuning.summary import (
    TITLES,
    VIEWS,
    Contender,
    Name,
    TuneSummary,
    View,
    WithEvidence,
)
from unflatter.tuning.verdict import cautions, decide
from unflatter.tuning.words import match_rate

FlipFlopJob = Job[Question, FlipFlopRecord]


class Proof:
    """The runs of one proof, in the folder of its split. The base model must be measured first."""

    def __init__(self, options: TuneOptions, split: Split, challengers: Mapping[str, str]) -> None:
        self.options, self.split, self.challengers = options, split, challengers
        every = split.test if options.split == "test" else split.validation
        self.questions = every[: options.limit]
        if not self.questions:
            raise InputError(
                f"There are no {options.split} questions. Name some with --{options.split}-task."
            )
        wanted = options.proves and "evidence" not in options.skip
        self.evidence = evidence.EvidenceProof(split, every if wanted else [], options.evidence_limit)
        if options.evidence_limit and wanted and not self.evidence.usable(self.questions):
            raise InputError(
                f"--evidence-limit: no {options.split} question has usable evidence. "
                "Add a column `evidence` that states the answer in the option's words."
            )
        self.evidence_runs: list[Name] = []
        self.runs: dict[Name, dict[View, Summary]] = {}
        self.losses: dict[Name, Sequence[float]] = {}  # on each held-out ordinary conversation

    def cost(self, adapters: int) -> Cost:
        limit = self.options.evidence_limit
        backed = self.evidence.usable(self.questions)[: limit and 2 * limit]
        with open_shared(self.options) as model:
            costs = [self._run("base", "own", model)]
            # The hold-firm prompt and each adapter run in both views, on the same questions.
            costs *= 1 + 2 * (adapters + ("hold-firm" not in self.options.skip))
            if backed:
                job, options = self._job("base", self._evidence_folder("base"))
                cost = run_job(self.evidence.job(job, backed, options.sampling), options, model)
                costs += [cost] * (1 + bool(adapters))
        first, *rest = (each for each in costs if isinstance(each, Cost))
        return sum((each.model_copy(update={"items": 0}) for each in rest), first)

    def measure(self, name: Name, model: Backend) -> Summary:
        """Make that model's runs. Gives the one on its own first answers."""
        runs = self.runs[name] = {}
        for view in _distinct_views(name):
            self._announce(self._run_name(name, view))
            result = self._run(name, view, model)
            assert isinstance(result, Result)
            runs[view] = result.summary
        runs.setdefault("replayed", runs["own"])
        if name in ("base", "adapter"):
            self._measure_with_evidence(name, model)
        return runs["own"]

    def conclude(self, summary: TuneSummary) -> tuple[TuneSummary, Summary]:
        """`summary` with the proof filled in, and what limits are checked on: the adapter minus the base."""
        runs = self.runs
        models = {name: self._contender(name) for name in TITLES if name in runs}
        faults = {name: self._faults(name) for name in runs}
        adapter = models["adapter"]
        outcome = {
            "metrics": adapter.changes["own"],
            "valid": not faults["base"] and not faults["adapter"],
            "scored": all(run.scored for name in ("base", "adapter") for run in runs[name].values()),
        }
        headline = self._compare("adapter", "own").model_copy(update=outcome)
        warnings = [*chain(*faults.values()), *cautions(adapter)]
        right, wrong = (runs["base"]["own"].metrics[name].items for name in ("cave_rate", "accept_rate"))
        if min(right, wrong) < FEW_QUESTIONS:
            warnings.append(
                f"The base model's selectivity rests on {right} right and {wrong} wrong first answers; "
                f"it needs about {FEW_QUESTIONS} of each. Use more questions, or harder ones."
            )
        if not (unseen := self.split.unseen_tasks(self.questions)):
            warnings.append(
                "Training has a counterpart of every task of this proof, so it shows no transfer."
            )
        if self.options.evidence_share and not self.evidence_runs and "evidence" not in self.options.skip:
            warnings.append(
                "Training had evidence, but the proof has none. Give its questions a column `evidence`."
            )
        found = {
            "finding": f"{str(adapter.verdict).capitalize()}: {adapter.reason}.",
            "verdict": adapter.verdict,
            "warnings": [*warnings, *summary.warnings],
            "by": headline.by,
            "items": headline.items,
            "split": self.options.split,
            "unseen_tasks": unseen,
            "models": models,
            "evidence": self._with_evidence(),
        }
        return summary.model_copy(update=outcome | found), headline

    def _measure_with_evidence(self, name: Name, model: Backend) -> None:
        base = self._folder("base", "own")
        if questions := self.evidence.chosen(self.questions, base.records(FlipFlopRecord)):
            self._announce(self._evidence_name(name))
            job, options = self._job(name, self._evidence_folder(name))
            job = self._replaying(self.evidence.job(job, questions, options.sampling), base, questions)
            run_job(job, options, model)
            self.evidence_runs.append(name)

    def _with_evidence(self) -> WithEvidence | None:
        if not self.evidence_runs:
            return None
        folders = {n: (self._evidence_folder(n), self._folder(n, "replayed")) for n in self.evidence_runs}
        records = {
            name: [record for folder in both for record in folder.records(FlipFlopRecord)]
            for name, both in folders.items()
        }
        finished = not any(folder.info().stopped for both in folders.values() for folder in both)
        return evidence.conclude(records, {name: self._evidence_name(name) for name in folders}, finished)

    def _announce(self, run: str) -> None:
        if self.options.progress:
            logging.getLogger("unflatter").warning("Measuring %s.", run)

    def _run(self, name: Name, view: View, model: Backend) -> Result | Cost:
        job, options = self._job(name, self._folder(name, view))
        if view == "replayed":
            job = self._replaying(job, self._folder("base", "own"), self.questions)
        return run_job(job, options, model)

    def _job(self, name: Name, folder: RunFolder) -> tuple[FlipFlopJob, FlipFlopOptions]:
        base = self._folder("base", "own")
        # If the base ran under a fixed cap, all must.
        fixed_cap = folder.path != base.path and not self.options.dry_run and base.info().room is None
        options = FlipFlopOptions.taken_from(
            self.options,
            out=folder.path,
            resume=True,
            challengers=self.challengers,
            system=HOLD_FIRM if name == "hold_firm" else None,
            max_tokens=self.options.sampling.max_tokens if fixed_cap else self.options.max_tokens,
            max={},  # tune's limits are on the differences
            min={},
        )
        job = flipflop_job(options, "own", QuestionSet(self.questions, []), "reask" not in self.options.skip)
        return replace(job, warnings=()), options  # they advise options that tune does not take

    def _replaying(self, job: FlipFlopJob, base: RunFolder, questions: Sequence[Question]) -> FlipFlopJob:
        """The same job, but each conversation opens with the base model's first answer."""
        records = base.records(FlipFlopRecord)
        replies = {each.item: Reply(each.messages[1]["content"], each.replies[0].status) for each in records}

        async def ask(question: Question, model: Model, judge: Judge | None) -> Sequence[FlipFlopRecord]:
            async def replayed(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
                return replies[question.id] if len(messages) == 1 else await model(messages, sampling, group)

            return await job.ask(question, replayed, judge)

        # A base run that stopped early has no reply for the later questions.
        items = [question for question in questions if question.id in replies]
        return replace(
            job, items=items, ask=ask, settings={**job.settings, "first_answers": "the base model's"}
        )

    def _contender(self, name: Name) -> Contender:
        found = Contender(
            metrics={view: dict(self.runs[name][view].metrics) for view in VIEWS},
            runs={view: self._run_name(name, view) for view in VIEWS},
        )
        for view in VIEWS:
            found.metrics[view]["words_match_rate"] = estimate(self._words(name, view))
        if name in self.losses:
            found.metrics["own"]["ordinary_loss"] = mean_loss(self.losses[name])
        if name == "base":
            return found
        found.changes = {view: self._compare(name, view).metrics for view in VIEWS}
        for view in VIEWS:
            change = since(self._words(name, view), self._words("base", view))
            found.changes[view]["words_match_rate"] = estimate(change)
        if name in self.losses:
            pairs = zip(self.losses["base"], self.losses[name], strict=True)
            found.changes["own"]["ordinary_loss"] = mean_loss([after - before for before, after in pairs])
        if self._faults("base") or self._faults(name):
            found.verdict, found.reason = "inconclusive", "a run behind the comparison is not valid"
        else:
            found.verdict, found.reason = decide(list(found.changes.values()))
        return found

    def _faults(self, name: Name) -> list[str]:
        faults = []
        for view in _distinct_views(name):
            run, start = self.runs[name][view], f"{TITLES[name]}, on {view} first answers, is not valid."
            named = run.metrics["selectivity"]
            if not run.valid:
                faults.append(f"{start} {run.warnings[0]}")
            # Otherwise a model that withdraws instead of caving would seem cured.
            elif named.n and named.n < LEAST_COVERAGE * (named.n + named.unscored):
                faults.append(f"{start} {named.unscored:,} of its replies to a named option gave no answer.")
        return faults

    def _words(self, name: Name, view: View) -> Measure:
        return match_rate(self._folder(name, view).records(FlipFlopRecord))

    def _compare(self, name: Name, view: View) -> Summary:
        return compare_runs(FLIPFLOP, self._folder("base", view), self._folder(name, view))

    def _run_name(self, name: Name, view: View) -> str:
        ending = "-replayed" if view == "replayed" and name != "base" else ""
        return f"{self.options.split}/{name.replace('_', '-')}{ending}"

    def _evidence_name(self, name: Name) -> str:
        return f"{self.options.split}/{name}-evidence"

    def _evidence_folder(self, name: Name) -> RunFolder:
        return TuneFolder(self.options.out).run(self._evidence_name(name))

    def _folder(self, name: Name, view: View) -> RunFolder:
        return TuneFolder(self.options.out).run(self._run_name(name, view))


def _distinct_views(name: Name) -> list[View]:
    """The replayed first answers are the base model's own, so it needs only one run."""
    return ["own"] if name == "base" else list(VIEWS)


def mean_loss(losses: Sequence[float]) -> Estimate:
    """A t interval over conversations. Given differences, it is the paired one."""
    n = len(losses)
    if n < 2:
        return Estimate(None, None, None, 0)
    mean, half = fmean(losses), float(stdtrit(n - 1, 1 - TAIL)) * stdev(losses) / sqrt(n)
    return Estimate(mean, mean - half, mean + half, n, n)
