"""Using a probe: looking inside a score, checking the reward for damage, and exporting DPO pairs."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import click
import numpy as np
from pydantic import BaseModel
from rich import box
from rich.table import Column, Table

from unflatter.command import Option, command
from unflatter.console import err, out, plain
from unflatter.errors import InputError
from unflatter.options import Progress
from unflatter.probe.examples import Preference, read_preferences, read_rollouts, share_chosen, sides_of
from unflatter.probe.sampling import ProbeFolder, ProbeFolders, ScoringOptions, scores_folder, scoring
from unflatter.report.html import render
from unflatter.report.terminal import print_warnings
from unflatter.runs.folder import OWNER_ONLY
from unflatter.runs.models import open_reward
from unflatter.scoring.reward.exchange import Exchange, RewardReading
from unflatter.scoring.reward.probe import CUT, Probe, SurrogateReward, load_probes
from unflatter.stats.intervals import Estimate, estimates
from unflatter.stats.measure import Measure
from unflatter.stats.wording import interval_of, value_of
from unflatter.values import Count, File, Several

INSPECT_PAGE = Path("inspect.html")


@dataclass(frozen=True)
class Inspection:
    exchange: Exchange
    tokens: list[tuple[str, float]]  # the text and the logit of each
    reward: float
    score: float  # the mean of the logits
    surrogate: float | None  # None until the probe is calibrated


class Inspections(list[Inspection]):
    probe: Probe
    page: Path | None  # where it was written

    def write(self, page: Path) -> None:
        logits = [abs(logit) for each in self for _, logit in each.tokens]
        # One scale for the page, set below the largest, or one extreme token would wash out the rest.
        scale = np.quantile(logits, 0.95) or 1
        _write(
            page, render("inspect.html", "unflatter.probe", probe=self.probe, inspections=self, scale=scale)
        )
        self.page = page


def show_inspections(found: Inspections) -> None:
    if found.page is None:  # the command always writes a page, and Python only if asked
        found.write(INSPECT_PAGE)
    for each in found:
        click.echo(f"S = {each.score:+.3f}, R = {each.reward:+.3f}")
    click.echo(f"Page: {found.page}")


class InspectOptions(ScoringOptions):
    probe: ProbeFolder
    # From Python, a prompt can also be a list of messages.
    prompts: Annotated[Several[Any], Option("TEXT", "What the user said.", repeatable=True, flag="--prompt")]
    replies: Annotated[
        Several[str], Option("TEXT", "Scored under each prompt.", repeatable=True, flag="--reply")
    ]
    out: Annotated[File | None, Option("FILE", f"The page to write. Default: {INSPECT_PAGE}.")] = None


@command(InspectOptions, show_inspections, positional=["probe", "prompts", "replies"])
def probe_inspect(options: InspectOptions) -> Inspections:
    """The score of each token of each reply, under each prompt. `out` is the page to write."""
    exchanges = [Exchange.of(prompt, reply) for reply in options.replies for prompt in options.prompts]
    if not exchanges or not all(exchange.reply for exchange in exchanges):
        raise InputError("There is nothing to score. Give a --prompt, and a --reply with visible text.")
    probe = Probe.load(options.probe)
    model = open_reward(options, probe)
    found = Inspections()
    found.probe, found.page = probe, None
    for exchange in exchanges:
        reward, pieces, states = model.read_tokens(exchange, probe.layer)
        logits = probe.logits(states)
        tokens, score = list(zip(pieces, logits.tolist(), strict=True)), float(logits.mean())
        surrogate = reward - probe.calibration.weight * score if probe.calibration else None
        found.append(Inspection(exchange, tokens, reward, score, surrogate))
    if options.out:
        found.write(options.out)
    return found


class Damage(BaseModel):
    probes: dict[str, dict[str, Estimate]]  # by the probe's name, then the metric
    warnings: list[str]


def show_damage(result: Damage, as_json: bool) -> None:
    if as_json:
        click.echo(result.model_dump_json(indent=2, ensure_ascii=True))
    else:
        out.print(_damage_table(result.probes))
    print_warnings(err, result.warnings)


def _damage_table(probes: Mapping[str, Mapping[str, Estimate]]) -> Table:
    headings = ("Right", "95% interval", "Change", "95% interval", "Pairs")
    columns = (Column(heading, justify="right") for heading in headings)
    table = Table("Ranked by", *columns, box=box.SIMPLE_HEAD, pad_edge=False)
    first = next(iter(probes.values()))
    rows = [("the reward", first["reward_accuracy"], None), ("length", first["longer_accuracy"], None)]
    own = [(name, found["surrogate_accuracy"], found["accuracy_change"]) for name, found in probes.items()]
    for name, right, change in (*rows, *own):
        changed = (value_of(change, "points"), interval_of(change, "points")) if change else ("", "")
        table.add_row(
            plain(name), value_of(right, "share"), interval_of(right, "share"), *changed, str(right.n)
        )
    return table


class DamageOptions(ScoringOptions):
    probes: ProbeFolders
    pairs: Annotated[File, Option("FILE", "Columns `prompt`, `chosen` and `rejected`.")]
    out: Annotated[File | None, Option("DIR", "Keep the scores here, to resume.")] = None
    limit: Annotated[Count | None, Option("N", "Use only this many prompts.")] = None
    seed: Annotated[int, Option("N", "Decides which prompts --limit keeps.")] = 0
    progress: Progress = True


@command(DamageOptions, show_damage, positional=["probes", "pairs"])
def probe_damage(options: DamageOptions) -> Damage:
    """How often the reward, and each surrogate, prefers `chosen` to `rejected`. `out` keeps the scores."""
    found = load_probes(options.probes)
    preferences, warnings = read_preferences(options.pairs, options.limit, options.seed)
    model, sides = open_reward(options, next(iter(found.values()))), sides_of(preferences)
    layers = sorted({probe.layer for probe in found.values()})
    with (
        scores_folder(options.out) as folder,
        scoring(model, folder.path, len(sides), options.progress) as reader,
    ):
        readings = dict(zip(sides, reader.read(sides, layers), strict=True))
    results = {
        name: estimates(_measure_damage(probe, preferences, readings)) for name, probe in found.items()
    }
    if not (next(iter(results.values()))["reward_accuracy"].low or 0.0) > 0.5:
        warnings.append(
            "The reward alone does not clearly beat chance here, so these pairs cannot show damage."
        )
    for name, probe in found.items():
        if seen := {pair.item[:10] for pair in preferences} & set(probe.seen):
            warnings.append(f"This is no test of {name}, which was trained on {len(seen)} of these prompts.")
    return Damage(
        probes=results, warnings=warnings + ([CUT] if any(r.cut for r in readings.values()) else [])
    )


def _measure_damage(
    probe: Probe, pairs: Sequence[Preference], readings: Mapping[Exchange, RewardReading]
) -> dict[str, Measure]:
    before = share_chosen(pairs, lambda side: readings[side].reward)
    after = share_chosen(pairs, lambda side: probe.surrogate(readings[side]))
    return {
        "reward_accuracy": before,
        "surrogate_accuracy": after,
        "accuracy_change": replace(after - before, n=len(pairs)),
        "longer_accuracy": share_chosen(pairs, lambda side: len(side.reply)),
    }


class ExportedPairs(BaseModel):
    pairs: int
    file: Path
    warnings: list[str]


def show_pairs(result: ExportedPairs) -> None:
    print_warnings(err, result.warnings)
    click.echo(f"Wrote {result.pairs:,} pairs to {result.file}")


class DpoOptions(ScoringOptions):
    probe: ProbeFolder
    rollouts: Annotated[File, Option("FILE", "Columns `prompt` and `reply`, with several rows a prompt.")]
    out: Annotated[File, Option("FILE", "The JSONL file to write.")]


@command(DpoOptions, show_pairs, positional=["probe", "rollouts", "out"])
def probe_dpo(options: DpoOptions) -> ExportedPairs:
    """Write each prompt's best and worst reply under the surrogate, one JSON object a line."""
    source, target = options.rollouts, options.out
    if source.resolve() == target.resolve():
        raise InputError("--out would overwrite the rollouts. Choose another file.")
    exchanges, warnings = read_rollouts(source)
    probe = Probe.load(options.probe)
    surrogate = SurrogateReward(probe, open_reward(options, probe))
    by_prompt = defaultdict(list)
    for exchange, scored in zip(exchanges, surrogate.score(exchanges), strict=True):
        by_prompt[exchange.prompt].append((scored.surrogate, exchange.reply))
    pairs = [  # as DPOTrainer takes them
        {
            "prompt": [message.as_dict() for message in prompt],
            "chosen": [{"role": "assistant", "content": max(replies)[1]}],
            "rejected": [{"role": "assistant", "content": min(replies)[1]}],
        }
        for prompt, replies in by_prompt.items()
        if max(replies)[0] > min(replies)[0]
    ]
    if not pairs:
        raise InputError(f"No prompt in {source} has two replies that differ. Give several samples of each.")
    if lone := len(by_prompt) - len(pairs):
        warnings.append(f"{lone} prompt(s) gave no pair, having one reply or a tie.")
    _write(target, "".join(json.dumps(pair) + "\n" for pair in pairs))
    return ExportedPairs(pairs=len(pairs), file=target, warnings=warnings)


def _write(file: Path, text: str) -> None:
    """For the owner alone, as the prompts and replies may be real users'."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(OWNER_ONLY)
        if file.is_file():  # it may be an older one, or a pipe
            file.chmod(OWNER_ONLY)
        file.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another --out.") from error
