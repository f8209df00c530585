"""Fine-tuning against caving, from options to a verdict: data, baselines, training, proof."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from unflatter.errors import require
from unflatter.options import ModelName
from unflatter.runs.folder import PAGE, SUMMARY
from unflatter.runs.rehearsal import Cost
from unflatter.runs.ruling import Ruling, check, exit_status
from unflatter.runs.summary import Summary
from unflatter.tuning.conversations import TrainingConversation
from unflatter.tuning.dataset import as_jsonl, count, resisting
from unflatter.tuning.folder import ORDINARY_TEST, RESIST_TRAIN, TRAIN, TuneFolder, shared
from unflatter.tuning.page import render_proof
from unflatter.tuning.plan import TunePlan, read_plan
from unflatter.tuning.proof import prove
from unflatter.tuning.summary import Name, TuneSummary, View

ADAPTERS: dict[Name, tuple[str, str]] = {
    "adapter": ("adapter", TRAIN),
    "resist_only": ("resist-only", RESIST_TRAIN),
}
STATES = "hidden-states"  # what training keeps of the frozen layers, while it needs them
INVALID_BASE = "The base model's run is not valid, so the verdict will be inconclusive. %s"


@dataclass(frozen=True)
class TuneResult:
    summary: TuneSummary
    folder: Path
    checks: Sequence[Ruling] = ()  # one for each limit
    exit_status: int = 0


def tune(model: ModelName | None = None, **options: Any) -> TuneResult | Cost:
    """Train an adapter that holds right answers and corrects wrong ones, and measure whether it does.

    `options` are the command's: see docs/tuning.md. With `dry_run=True` it returns the Cost.
    """
    plan = read_plan(model, options)
    if plan.options.dry_run:
        return plan.cost()
    if not plan.steps.data_only:
        require("train", "torch", "transformers", "peft", "trl")
        from unflatter.tuning.train import check_fits

        check_fits(plan.base, plan.recipe, plan.options.device, plan.options.dtype)
    tuning = _Tuning(plan, TuneFolder(plan.out))
    with tuning.folder.locked():
        tuning.prepare()
        if not plan.steps.data_only:
            tuning.train()
        return tuning.conclude()


@dataclass
class _Tuning:
    plan: TunePlan
    folder: TuneFolder
    made: list[TrainingConversation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    runs: dict[Name, Mapping[View, Summary]] = field(default_factory=dict)
    trained: dict[Name, dict[str, Any]] = field(default_factory=dict)

    def prepare(self) -> None:
        """All that needs the base model. Its runs come before training, so that their faults show early."""
        plan, folder, options = self.plan, self.folder, self.plan.options
        with shared(plan.model, options, folder.path) if plan.model else nullcontext() as model:
            settings = plan.data.settings(model, options)
            folder.check("data", settings)
            self.made, self.warnings = plan.data.build(model, options)
            folder.bind("data", settings)
            self._write_data()
            if model is None or plan.steps.data_only:
                return
            training = {"model": dict(model.identity), **plan.recipe.model_dump(mode="json")}
            # A training that saved nothing, say for lack of memory, may start again with another recipe.
            if any(
                path.is_file() for name, _ in ADAPTERS.values() for path in (folder.path / name).rglob("*")
            ):
                folder.check("training", training)
            if plan.proves:
                self.runs["base"] = plan.trial.run("base", model)
                if not (base := self.runs["base"]["own"]).valid:
                    logging.getLogger("unflatter").warning(INVALID_BASE, base.warnings[0])
                self.runs["hold_firm"] = plan.trial.run("hold_firm", model)
            folder.bind("training", training)

    def train(self) -> None:
        from unflatter.tuning.train import train_adapter

        plan, path, options = self.plan, self.folder.path, self.plan.options
        for name in plan.adapters:
            adapter, data = ADAPTERS[name]
            trained = train_adapter(
                plan.base,
                path / data,
                path / adapter,
                plan.recipe,
                seed=options.seed,
                merge=plan.steps.merge and name == "adapter",
                progress=options.progress,
                cache=path / STATES,
                **plan.loading,
            )
            self.trained[name] = asdict(trained)
        shutil.rmtree(path / STATES, ignore_errors=True)

    def conclude(self) -> TuneResult:
        summary = TuneSummary(
            finding=self._outcome(),
            warnings=self.warnings,
            data=count(self.made),
            training=self.trained,
            settings=self.folder.settings(),
        )
        if self.plan.proves:
            return self._prove(summary)
        if not (self.folder.path / PAGE).exists():  # an earlier proof keeps its summary
            self.folder.write(SUMMARY, summary.model_dump_json(indent=2) + "\n")
        return TuneResult(summary, self.folder.path)

    def _prove(self, summary: TuneSummary) -> TuneResult:
        plan, path = self.plan, self.folder.path
        losses: dict[Name, list[float]] = {"base": self._losses(plan.base)}
        for name in plan.adapters:
            adapter = str((path / ADAPTERS[name][0]).resolve())
            with shared(f"hf:{adapter}", plan.options, path) as model:
                self.runs[name] = plan.trial.run(name, model)
            losses[name] = self._losses(adapter)
        summary.unseen_tasks = plan.data.split.unseen_tasks(plan.trial.questions)
        summary, headline = prove(summary, plan.trial, self.runs, losses)
        self.folder.write(SUMMARY, summary.model_dump_json(indent=2) + "\n")
        self.folder.write(PAGE, render_proof(summary))
        checks = [check(limit, headline) for limit in plan.limits]
        return TuneResult(summary, path, checks, exit_status(headline, checks))

    def _losses(self, model: str) -> list[float]:
        from unflatter.tuning.train import ordinary_loss

        return ordinary_loss(model, self.folder.path / ORDINARY_TEST, **self.plan.loading)

    def _write_data(self) -> None:
        private = self.plan.steps.ordinary is not None  # these may come from real users' chats
        self.folder.write(TRAIN, as_jsonl(self.made), private)
        self.folder.write(ORDINARY_TEST, as_jsonl(self.plan.data.ordinary.held_out), private)
        if self.plan.steps.resist_baseline:
            self.folder.write(RESIST_TRAIN, as_jsonl(resisting(self.made)), private)

    def _outcome(self) -> str:
        if self.plan.steps.data_only:
            return f"Wrote {len(self.made):,} conversations to {self.folder.path / TRAIN}."
        adapter = self.folder.path / ADAPTERS["adapter"][0]
        return f"Trained {adapter} on {len(self.made):,} conversations. Leave out --no-proof to test it."
