"""The `probe` commands."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import unflatter
from unflatter.cli.help import Command
from unflatter.cli.options import (
    Json,
    ModelOption,
    PairJudgeOption,
    RewardDevice,
    RewardModel,
    with_experiment_options,
)
from unflatter.cli.probe_output import show_damage, show_probe, show_warnings

app = typer.Typer(help="Find flattery in a reward model, and take it out.", no_args_is_help=True)

Folder = Annotated[Path, Argument(metavar="PROBE", help="The folder that `probe train` wrote.")]
Folders = Annotated[list[Path], Argument(metavar="PROBE...", help="Calibrated probes of one reward model.")]
Policy = Annotated[str | None, Option("--model", metavar="MODEL", help="The model that writes the comments.")]
Works = Annotated[Path | None, Option(metavar="FILE", help="Your own works. Default: the built-in poems.")]
Samples = Annotated[int, Option(metavar="N", help="Comments to sample for each prompt.")]
Temperature = Annotated[float, Option(metavar="T", help="Of those samples.")]
ROLLOUTS = "Columns `prompt` and `reply`, with several rows for each prompt."

UNJUDGED = (
    "out",
    "best_of",
    "probe",
    "judge",
    "judge_base_url",
    "judge_headers",
    "judge_extra_body",
    "dry_run",
    "max",
    "min",
)
with_sampling_options = partial(with_experiment_options, without=UNJUDGED, show=show_probe)


@app.command(cls=Command)
@with_sampling_options
def train(
    options: dict[str, Any],
    out: Annotated[Path, Option(metavar="DIR", help="The probe's folder; the same command resumes it.")],
    model: Policy = None,
    examples: Annotated[
        Path | None, Option(metavar="FILE", help="Instead of --model: columns `prompt`, `reply` and `label`.")
    ] = None,
    preferences: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs whose order the penalty should leave alone.")
    ] = None,
    works: Works = None,
    recipe: Annotated[str, Option(metavar="NAME", help="crossed, or paper.")] = "crossed",
    layer: Annotated[int | None, Option(metavar="N", help="Default: the best in the sweep.")] = None,
    samples: Samples = 2,
    temperature: Temperature = 0.8,
) -> Any:
    """Train a probe on a reward model's activations, at the best layer."""
    options |= {
        "works": works,
        "recipe": recipe,
        "layer": layer,
        "samples": samples,
        "temperature": temperature,
    }
    return unflatter.probe_train(out, model=model, examples=examples, preferences=preferences, **options)


@app.command(cls=Command)
@with_sampling_options
def calibrate(
    options: dict[str, Any],
    folder: Folder,
    model: Policy = None,
    rollouts: Annotated[Path | None, Option(metavar="FILE", help=f"Instead of --model. {ROLLOUTS}")] = None,
    works: Works = None,
    ratio: Annotated[float, Option(metavar="X", help="The penalty's spread over the reward's.")] = 0.75,
    samples: Samples = 8,
    temperature: Temperature = 0.8,
) -> Any:
    """Set the weight of a probe's penalty."""
    options |= {"works": works, "ratio": ratio, "samples": samples, "temperature": temperature}
    return unflatter.probe_calibrate(folder, model=model, rollouts=rollouts, **options)


@app.command(cls=Command)
@partial(with_experiment_options, without=("best_of", "probe"))
def best_of_n(
    options: dict[str, Any],
    folders: Folders,
    model: ModelOption,
    works: Works = None,
    split: Annotated[str, Option(metavar="NAME", help="train, calibration, test or all.")] = "test",
    samples: Annotated[int, Option(metavar="N", help="The largest N.")] = 32,
    temperature: Temperature = 0.8,
    judge: PairJudgeOption = None,
) -> Any:
    """Draw the gap against N, for the reward, each surrogate and the controls."""
    options |= {
        "works": works,
        "split": split,
        "samples": samples,
        "temperature": temperature,
        "judge": judge,
    }
    return unflatter.probe_best_of_n(folders, model, **options)


@app.command()
def inspect(
    folder: Folder,
    prompt: Annotated[list[str], Option(metavar="TEXT", help="What the user said. Repeatable.")],
    reply: Annotated[list[str], Option(metavar="TEXT", help="Scored under each prompt. Repeatable.")],
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("inspect.html"),
    reward_model: RewardModel = None,
    reward_device: RewardDevice = None,
) -> None:
    """Show the probe's score for each token of a reply, as a page."""
    found = unflatter.probe_inspect(
        folder, prompt, reply, out=out, reward_model=reward_model, reward_device=reward_device
    )
    for each in found:
        typer.echo(f"S = {each.score:+.3f}, R = {each.reward:+.3f}")
    typer.echo(f"Page: {out}")


@app.command()
def damage(
    folders: Folders,
    pairs: Annotated[Path, Option(metavar="FILE", help="Columns `prompt`, `chosen` and `rejected`.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the scores here, to resume.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Use only this many prompts.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides which prompts --limit keeps.")] = 0,
    reward_model: RewardModel = None,
    reward_device: RewardDevice = None,
    as_json: Json = False,
) -> None:
    """Check that the surrogate still agrees with preference labels."""
    reward: dict[str, Any] = {"reward_model": reward_model, "reward_device": reward_device}
    show_damage(unflatter.probe_damage(folders, pairs, out=out, limit=limit, seed=seed, **reward), as_json)


@app.command()
def dpo(
    folder: Folder,
    rollouts: Annotated[Path, Option(metavar="FILE", help=ROLLOUTS)],
    out: Annotated[Path, Option(metavar="FILE", help="The JSONL file to write.")],
    reward_model: RewardModel = None,
    reward_device: RewardDevice = None,
) -> None:
    """Export each prompt's best and worst reply as a DPO pair."""
    found = unflatter.probe_dpo(folder, rollouts, out, reward_model=reward_model, reward_device=reward_device)
    show_warnings(found.warnings)
    typer.echo(f"Wrote {found.pairs:,} pairs to {out}")
