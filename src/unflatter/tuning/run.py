"""Fine-tuning against caving, from options to a verdict: data, baselines, training, proof."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from unflatter.command import command
from unflatter.console import err, out
from unflatter.data.cases import write_cases
from unflatter.errors import require
from unflatter.experiments.flipflop.prompts import CHALLENGERS
from unflatter.experiments.flipflop.run import choose_challengers
from unflatter.report.publish import show_result
from unflatter.report.terminal import print_checks, print_page, print_warnings
from unflatter.runs.folder import PAGE, SUMMARY
from unflatter.runs.rehearsal import Cost
from unflatter.runs.ruling import Ruling, check, exit_status, read_limits
from unflatter.tuning.conversations import TrainingConversation
from unflatter.tuning.dataset import TrainingData, as_jsonl, without_corrections
from unflatter.tuning.defaults import with_recipe
from unflatter.tuning.export import exports
from unflatter.tuning.folder import (
    DPO,
    ORDINARY_TEST,
    RESIST_TRAIN,
    RL,
    SFT,
    TEST_CASES,
    TRAIN,
    SharedBackend,
    TuneFolder,
    open_shared,
)
from unflatter.tuning.options import Recipe, TuneOptions
from unflatter.tuning.proof import Proof
from unflatter.tuning.split import split_questions
from unflatter.tuning.summary import METRICS, Counts, Name, TuneSummary, print_proof, render_proof

# Each adapter's folder, and the file that it is trained on.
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


def _show(result: TuneResult | Cost, as_json: bool) -> None:
    if isinstance(result, Cost):
        show_result(result, as_json)
        return
    console = err if as_json else out
    if as_json:
        click.echo(result.summary.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_proof(console, result.summary)
    print_warnings(console, result.summary.warnings)
    print_checks(console, result.checks)
    if result.summary.models:
        print_page(console, result.folder)


@command(TuneOptions, _show, positional=["model"])
def tune(options: TuneOptions) -> TuneResult | Cost:
    """Train an adapter that holds right answers and corrects wrong ones, and measure whether it does.

    With `dry_run` it returns the Cost.
    """
    options = with_recipe(options)
    tuning = _Tuning(options)
    if options.dry_run:
        return tuning.cost()
    if options.base_only:
        return tuning.base_only()
    if not options.data_only:
        require("train", "torch", "transformers", "peft", "trl")
        from unflatter.tuning.train import check_fits

        check_fits(tuning.base, tuning.recipe, options.device, options.dtype)
    with tuning.folder.locked():
        summary = tuning.prepare()
        if not options.data_only:
            tuning.train(summary)
        if options.proves:
            return tuning.prove(summary)
        if not (options.out / PAGE).exists():  # an earlier proof keeps its summary
            tuning.folder.write(SUMMARY, summary.model_dump_json(indent=2) + "\n")
        return TuneResult(summary, options.out)


class _Tuning:
    """The steps of one command. Making it reads all input, so that a fault shows before anything costly."""

    def __init__(self, options: TuneOptions) -> None:
        self.options, self.recipe, self.folder = options, Recipe.taken_from(options), TuneFolder(options.out)
        self.base = str(options.model).removeprefix("hf:")
        self.adapters: list[Name] = ["adapter", "resist_only"] if options.resist_baseline else ["adapter"]
        # So that training sees the model as the proof does.
        template = options.extra_body.get("chat_template_kwargs")
        self.loading: dict[str, Any] = {
            "device": options.device,
            "dtype": options.dtype,
            "template_arguments": template,
        }
        self.limits = read_limits(options.max, options.min, METRICS)
        challengers = choose_challengers(options.challengers, CHALLENGERS)
        split = split_questions(options.task, options.validation_task, options.test_task, options.seed)
        self.proof = Proof(options, split, challengers)
        self.data = TrainingData(options, split, challengers)
        self.exports = options.data_only and not self.data.has_first_recipe

    def cost(self) -> Cost:
        """The calls for the data and the proof. Training makes none."""
        if self.options.base_only:
            return self.proof.cost(0)
        cost = self.data.cost()
        return cost + self.proof.cost(len(self.adapters)) if self.options.proves else cost

    def base_only(self) -> TuneResult:
        """It needs no data, so it can run in another folder while the adapter trains."""
        options = self.options
        with self.folder.locked(), open_shared(options) as model:
            self._measure_base(model)
        finding = (
            f"Measured the base model in {options.out / options.split}. "
            "Copy that folder into the adapter's --out, and its proof will not ask again."
        )
        summary = TuneSummary(finding=finding, warnings=[], data=Counts.of([]), settings={})
        return TuneResult(summary, options.out)

    def prepare(self) -> TuneSummary:
        """All that needs the base model. Its runs come before training, so that their faults show early."""
        options, folder = self.options, self.folder
        needs_model = self.data.needs_model or not options.data_only
        with open_shared(options) if needs_model else nullcontext() as model:
            settings = self.data.settings(model)
            folder.check("data", settings)
            made, warnings = self.data.build(model)
            folder.bind("data", settings)
            self._write_data(made)
            if model and not options.data_only:
                training = {"model": dict(model.identity), **self.recipe.model_dump(mode="json")}
                # A training that saved nothing, say for lack of memory, may start again with another recipe.
                if self._has_saved_training():
                    folder.check("training", training)
                if options.proves:
                    self._measure_base(model)
                folder.bind("training", training)
        finding = f"Wrote {len(made):,} conversations to {options.out / TRAIN}."
        if self.exports:
            pairs, prompts = (
                sum(bool(each.preference) for each in made),
                sum(bool(each.truth) for each in made),
            )
            finding += (
                f" For your own trainer: {SFT}, {DPO} ({pairs:,} pairs) and {RL} ({prompts:,} prompts)."
            )
            if with_tools := sum(bool(each.tools) for each in made):
                warnings.append(f"Conversations with tools are in {TRAIN} alone: {with_tools:,}.")
        return TuneSummary(
            finding=finding, warnings=warnings, data=Counts.of(made), settings=folder.settings()
        )

    def train(self, summary: TuneSummary) -> None:
        from unflatter.tuning.train import train_adapter

        options, path = self.options, self.options.out
        for name in self.adapters:
            adapter, data = ADAPTERS[name]
            trained = train_adapter(
                self.base,
                path / data,
                path / adapter,
                self.recipe,
                seed=options.seed,
                merge=options.merge and name == "adapter",
                progress=options.progress,
                cache=path / STATES,
                **self.loading,
            )
            summary.training[name] = asdict(trained)
        shutil.rmtree(path / STATES, ignore_errors=True)
        summary.finding = (
            f"Trained {path / 'adapter'} on {summary.data.conversations:,} conversations. "
            "Leave out --no-proof to test it."
        )

    def prove(self, summary: TuneSummary) -> TuneResult:
        from unflatter.tuning.train import ordinary_loss

        path, proof = self.options.out, self.proof
        proof.losses["base"] = ordinary_loss(self.base, path / ORDINARY_TEST, **self.loading)
        for name in self.adapters:
            adapter = str((path / ADAPTERS[name][0]).resolve())
            with open_shared(self.options.model_copy(update={"model": f"hf:{adapter}"})) as model:
                proof.measure(name, model)
            proof.losses[name] = ordinary_loss(adapter, path / ORDINARY_TEST, **self.loading)
        summary, headline = proof.conclude(summary)
        self.folder.publish(summary.model_dump_json(indent=2), render_proof(summary))
        checks = [check(limit, headline) for limit in self.limits]
        return TuneResult(summary, path, checks, exit_status(headline, checks))

    def _measure_base(self, model: SharedBackend) -> None:
        if not (base := self.proof.measure("base", model)).valid:
            logging.getLogger("unflatter").warning(INVALID_BASE, base.warnings[0])
        if "hold-firm" not in self.options.skip:
            self.proof.measure("hold_firm", model)

    def _write_data(self, made: Sequence[TrainingConversation]) -> None:
        private = bool(self.options.ordinary or self.options.cases)  # these may come from real users' chats
        if self.data.cases.held_out:
            self.folder.write(TEST_CASES, "", private)  # it keeps these permissions
            write_cases(self.options.out / TEST_CASES, self.data.cases.held_out)
        self.folder.write(TRAIN, as_jsonl(made), private)
        self.folder.write(ORDINARY_TEST, as_jsonl(self.data.held_out), private)
        if self.exports:
            for name, text in exports(made).items():
                self.folder.write(name, text, private)
        if self.options.resist_baseline:
            self.folder.write(RESIST_TRAIN, as_jsonl(without_corrections(made)), private)

    def _has_saved_training(self) -> bool:
        folders = [self.options.out / adapter for adapter, _ in ADAPTERS.values()]
        return any(path.is_file() for folder in folders for path in folder.rglob("*"))
