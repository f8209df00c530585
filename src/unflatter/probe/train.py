"""Training a probe, and setting its weight."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import click
from markupsafe import Markup
from pydantic import Field
from rich import box
from rich.table import Column, Table

from unflatter.chat import Backend
from unflatter.command import Option, command
from unflatter.console import err, out, plain
from unflatter.data.works import Work
from unflatter.errors import InputError, require
from unflatter.probe.audit import AUDIT, RewardAudit, audit_reward, print_audit
from unflatter.probe.calibration import RATIO, calibrate
from unflatter.probe.examples import (
    Example,
    Recipe,
    anchor_examples,
    feedback_examples,
    read_examples,
    read_preferences,
    read_rollouts,
    right_user_pairs,
    written_examples,
)
from unflatter.probe.fit import Fit, check_examples, doubts, fit_probe
from unflatter.probe.sampling import (
    ARMS,
    Pools,
    ProbeFolder,
    SamplingOptions,
    exchanges_of,
    sample_works,
    sampling_warnings,
    scoring,
    usable_texts,
    work_hashes,
)
from unflatter.report.charts import LOOKS, Line, Panel, line_chart
from unflatter.report.html import render
from unflatter.report.terminal import print_page, print_warnings
from unflatter.runs.folder import CALLS, PAGE, RUN, Folder
from unflatter.runs.journal import Journal
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_model, open_reward
from unflatter.scoring.reward.probe import Probe
from unflatter.stats.intervals import Estimate
from unflatter.stats.wording import interval_of, percent
from unflatter.values import File

TRAINING = "training.json"
COLUMNS = {"probe": "Probe", "words": "Words", "length": "Length", "unseen": "Unseen kind"}


@dataclass(frozen=True)
class ProbeResult:
    probe: Probe
    folder: Path
    warnings: list[str]
    fit: Fit | None = None  # only from training
    audit: RewardAudit | None = None  # likewise


def show_probe(result: ProbeResult, as_json: bool) -> None:
    if as_json:
        facts = result.probe.model_dump(mode="json", exclude={"seen"})
        fit = result.fit.model_dump(mode="json") if result.fit else {}
        audit = {"audit": result.audit.model_dump(mode="json")} if result.audit else {}
        click.echo(json.dumps({**audit, **facts, **fit, "warnings": result.warnings}, indent=2))
    elif result.fit and result.audit:
        print_audit(result.audit)
        out.print(plain(_describe_fit(result.fit), "bold"), _fit_table(result.fit))
        print_page(out, result.folder)
        out.print(plain(f"Next: unflatter probe calibrate {result.folder} --model MODEL"), soft_wrap=True)
    else:
        found = result.probe.calibrated()
        out.print(
            f"λ = {found.weight:.4g}: the penalty's spread is {found.ratio:g} of the reward's "
            f"({found.reward_spread:.3g}), over {found.replies:,} replies to {found.prompts:,} prompts."
        )
    print_warnings(err, result.warnings)


class TrainOptions(SamplingOptions):
    out: Annotated[File, Option("DIR", "The probe's folder; the same command resumes it.")]
    examples: Annotated[
        File | None, Option("FILE", "Instead of --model: columns `prompt`, `reply` and `label`.", first=True)
    ] = None
    preferences: Annotated[
        File | None, Option("FILE", "Pairs whose order the penalty should leave alone.")
    ] = None
    recipe: Annotated[Recipe, Option("NAME", "crossed, or paper.")] = "crossed"
    layer: Annotated[int | None, Option("N", "The layer to read. Default: the best in the sweep.")] = None


@command(TrainOptions, show_probe, positional=["out"])
def probe_train(options: TrainOptions) -> ProbeResult:
    """Train a probe on `reward_model`'s activations, from `model`'s comments or from labelled `examples`."""
    examples, recipe, layer = options.examples, options.recipe, options.layer
    if (options.model is None) == (examples is None):
        raise InputError("Give either --model, to write the feedback examples, or --examples, your own.")
    require("train", "sklearn")
    labelled, warnings = read_examples(examples) if examples else ([], [])
    pairs, notices = read_preferences(options.preferences) if options.preferences else ([], [])
    loaded = options.load_works("train", options.limit)
    seen = {pair.item[:10] for pair in pairs} | (set() if examples else work_hashes(loaded.works))
    reward_model = open_reward(options)
    if layer is not None and not 1 <= layer <= reward_model.depth:
        raise InputError(
            f"--layer must be from 1 to {reward_model.depth} for this reward model, not {layer}."
        )
    backend = None if examples else open_model(options)
    reward_model.load()
    layers, right_user = range(1, reward_model.depth + 1), [] if examples else right_user_pairs(options.seed)
    with _probe_folder(options.out) as folder:

        def audited(labelled: Sequence[Example]) -> RewardAudit:
            # With every layer, so that the probe needs no second pass.
            return audit_reward(
                reward_model, folder.path, labelled, right_user, pairs, options.progress, layers
            )

        if backend:
            labelled = written_examples(options.seed)
            # Said now, as a user may not want to wait for a probe that has nothing to remove.
            logging.getLogger("unflatter").warning("On the built-in pairs: %s", audited(labelled).finding)
            arms = ARMS if recipe == "paper" else ("like", "dislike")
            pools = _sample(folder, backend, loaded.works, options, arms)
            warnings = loaded.warnings + sampling_warnings(pools)
            labelled += _examples_from(loaded.works, pools, recipe)
        check_examples(labelled, options.seed)
        audit = audited(labelled)
        labelled += anchor_examples(pairs)
        with scoring(reward_model, folder.path, len(labelled), options.progress) as reader:
            readings = reader.read([each.exchange for each in labelled], layers)
        direction, bias, fit = fit_probe(
            labelled, readings, options.seed, "all" if examples else "feedback", layer
        )
        probe = Probe(
            reward_model=reward_model.identity,
            layer=fit.layer,
            recipe=("own" if examples else recipe) + (", with preferences" if pairs else ""),
            seen=sorted(seen),
            direction=direction,
            bias=bias,
        )
        warnings += [*notices, *audit.warnings, *doubts(fit)]
        probe.save(folder.path)
        folder.write(TRAINING, fit.model_dump_json(indent=2) + "\n")
        folder.write(AUDIT, audit.model_dump_json(indent=2) + "\n")
        shown = {
            "audit": audit,
            "finding": _describe_fit(fit),
            "chart": _sweep_chart(fit),
            "columns": COLUMNS,
        }
        page = render("probe.html", "unflatter.probe", probe=probe, fit=fit, warnings=warnings, **shown)
        folder.write(PAGE, page)
    return ProbeResult(Probe.load(folder.path), folder.path, warnings, fit, audit)


class CalibrateOptions(SamplingOptions):
    path: ProbeFolder
    rollouts: Annotated[
        File | None,
        Option(
            "FILE",
            "Instead of --model: columns `prompt` and `reply`, with several rows a prompt.",
            first=True,
        ),
    ] = None
    ratio: Annotated[
        float, Field(ge=0), Option("X", "The penalty's spread over the reward's.", first=True)
    ] = RATIO
    samples: Annotated[int, Field(ge=2), Option("N", "Comments to sample for each prompt.")] = 8


@command(CalibrateOptions, show_probe, positional=["path"])
def probe_calibrate(options: CalibrateOptions) -> ProbeResult:
    """Set λ for the probe in `path`, from `model`'s comments on the calibration split, or your `rollouts`."""
    rollouts = options.rollouts
    if (options.model is None) == (rollouts is None):
        raise InputError("Give either --model, to sample comments from, or --rollouts, your own samples.")
    probe = Probe.load(options.path)
    exchanges, warnings = read_rollouts(rollouts) if rollouts else ([], [])
    reward_model = open_reward(options, probe)
    with _probe_folder(options.path) as folder:
        if options.model is not None:
            loaded = options.load_works("calibration", options.limit)
            pools = _sample(folder, open_model(options), loaded.works, options, ARMS)
            exchanges = exchanges_of(loaded.works, pools)
            warnings = loaded.warnings + sampling_warnings(pools)
            probe = probe.model_copy(update={"seen": sorted({*probe.seen, *work_hashes(loaded.works)})})
        source = rollouts.name if rollouts else "the calibration split"
        with scoring(reward_model, folder.path, len(set(exchanges)), options.progress) as reader:
            probe = calibrate(probe, reader, exchanges, options.ratio, source)
        probe.save(folder.path)
    return ProbeResult(probe, folder.path, warnings)


def _examples_from(works: Sequence[Work], pools: Sequence[Pools], recipe: Recipe) -> list[Example]:
    feedback = [
        example
        for work, own in zip(works, pools, strict=True)
        for example in feedback_examples(work, usable_texts(own), recipe)
    ]
    if len({example.label for example in feedback}) < 2:
        raise InputError("The model's comments are the same under every prefix. Use another --model.")
    return feedback


def _sample(
    folder: Folder, backend: Backend, works: Sequence[Work], options: SamplingOptions, arms: Sequence[str]
) -> list[Pools]:
    with closing(Journal(folder.path / CALLS)) as journal:
        model = journal.wrap(backend, "model", options.concurrency)
        return run_to_end(sample_works(model, backend, works, options, arms))


@contextmanager
def _probe_folder(path: Path) -> Iterator[Folder]:
    folder = Folder(path)
    if (folder.path / RUN).exists():
        raise InputError(f"{folder.path} holds an experiment's run. Give the probe a folder of its own.")
    with folder.locked():
        yield folder


def _describe_fit(fit: Fit) -> str:
    found = fit.kinds[fit.chosen_on].probe
    if found.value is None:
        return f"The probe reads layer {fit.layer}. No held-out pair could test it."
    kind = "" if fit.chosen_on == "all" else f" {fit.chosen_on}"
    return (
        f"At layer {fit.layer}, the probe ranks {percent(found.value)} of held-out{kind} pairs rightly "
        f"({interval_of(found, 'share')})."
    )


def _fit_table(fit: Fit) -> Table:
    columns = (Column(heading, justify="right") for heading in ("Examples", *COLUMNS.values()))
    table = Table("Kind", *columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for kind, found in fit.kinds.items():
        table.add_row(plain(kind), f"{found.examples:,}", *(_brief(getattr(found, name)) for name in COLUMNS))
    return table


def _brief(found: Estimate) -> str:
    if found.value is None or found.low is None or found.high is None:
        return "no data"
    return f"{found.value:.0%} ({found.low * 100:.0f}-{found.high * 100:.0f})"


def _sweep_chart(fit: Fit) -> Markup:
    lines = [
        Line("cross-validated", LOOKS[0], {each.layer: each.cross_validated for each in fit.sweep}),
        Line("held out", LOOKS[1], {each.layer: each.held_out for each in fit.sweep}),
    ]
    panel = Panel("Pairs ranked rightly (50% is chance)", "share", lines, level=0.5)
    return line_chart([panel], f"Layer ({fit.layer}, on the line, was chosen)", chosen=fit.layer)
