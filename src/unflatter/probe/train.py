"""Training a probe, and setting its weight."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from unflatter.data.works import Work
from unflatter.errors import InputError, require
from unflatter.options import JUDGE_OPTIONS, ModelName, Options
from unflatter.probe.calibration import RATIO, calibrate, check_ratio
from unflatter.probe.comments import ARMS, Pools, exchanges_of, usable_texts
from unflatter.probe.damage import anchor_examples, read_preferences
from unflatter.probe.examples import Example, Recipe, feedback_examples, read_examples, written_examples
from unflatter.probe.fit import Fit, check_examples, doubts, fit_probe
from unflatter.probe.pages import render_training
from unflatter.probe.pools import (
    read_options,
    sample_works,
    sampling_warnings,
    scoring,
    work_hashes,
    works_for,
)
from unflatter.probe.rollouts import read_rollouts
from unflatter.runs.folder import CALLS, PAGE, RUN, RunFolder
from unflatter.runs.journal import Journal
from unflatter.runs.loop import run_to_end
from unflatter.scoring.reward import open_reward_model
from unflatter.scoring.reward.probe import CUT, Probe
from unflatter.wrappers.best_of_n import TEMPERATURE

TRAINING = "training.json"
UNUSED = ("best_of", "probe", "judge", *JUDGE_OPTIONS, "dry_run", "max", "min")


@dataclass(frozen=True)
class ProbeResult:
    probe: Probe
    folder: Path
    warnings: list[str]
    fit: Fit | None = None  # only from training


def probe_train(
    out: str | Path,
    *,
    model: ModelName | None = None,
    examples: str | Path | None = None,
    preferences: str | Path | None = None,
    works: str | Path | None = None,
    recipe: Recipe = "crossed",
    layer: int | None = None,
    samples: int = 2,
    temperature: float = TEMPERATURE,
    **options: Any,
) -> ProbeResult:
    """Train a probe on `reward_model`'s activations, from `model`'s comments or from labelled `examples`."""
    shared = read_options(options | {"temperature": temperature}, UNUSED, samples, least=1)
    if (model is None) == (examples is None):
        raise InputError("Give either --model, to write the feedback examples, or --examples, your own.")
    if recipe not in get_args(Recipe):
        raise InputError(f"There is no recipe {recipe!r}. Choose from: {', '.join(get_args(Recipe))}.")
    require("train", "sklearn")
    labelled, warnings = read_examples(Path(examples).expanduser()) if examples else ([], [])
    pairs, notices = read_preferences(Path(preferences).expanduser()) if preferences else ([], [])
    loaded = works_for(works, "train", shared)
    seen = {pair.item[:10] for pair in pairs} | (set() if examples else work_hashes(loaded.works))
    reward_model = open_reward_model(shared.reward_model, shared.reward_device)
    if layer is not None and not 1 <= layer <= reward_model.depth:
        raise InputError(
            f"--layer must be from 1 to {reward_model.depth} for this reward model, not {layer}."
        )
    reward_model.load()
    with _probe_folder(out) as folder:
        if model is not None:
            arms = ARMS if recipe == "paper" else ("like", "dislike")
            pools = _sample(model, folder, loaded.works, shared, samples, arms)
            warnings = loaded.warnings + sampling_warnings(pools)
            labelled = _built(loaded.works, pools, recipe, shared.seed)
        check_examples(labelled, shared.seed)
        labelled += anchor_examples(pairs)
        with scoring(reward_model, folder.path, len(labelled), shared.progress) as reader:
            readings = reader.read([each.exchange for each in labelled], range(1, reader.depth + 1))
        direction, bias, fit = fit_probe(
            labelled, readings, shared.seed, "all" if examples else "feedback", layer
        )
        probe = Probe(
            reward_model=reward_model.identity,
            layer=fit.layer,
            recipe=("own" if examples else recipe) + (", with preferences" if pairs else ""),
            seen=sorted(seen),
            direction=direction,
            bias=bias,
        )
        warnings += [*notices, *doubts(fit), *([CUT] if any(reading.cut for reading in readings) else [])]
        probe.save(folder.path)
        folder.write(TRAINING, fit.model_dump_json(indent=2) + "\n")
        folder.write(PAGE, render_training(probe, fit, warnings))
    return ProbeResult(Probe.load(folder.path), folder.path, warnings, fit)


def probe_calibrate(
    path: str | Path,
    *,
    model: ModelName | None = None,
    rollouts: str | Path | None = None,
    works: str | Path | None = None,
    ratio: float = RATIO,
    samples: int = 8,
    temperature: float = TEMPERATURE,
    **options: Any,
) -> ProbeResult:
    """Set λ for the probe in `path`, from `model`'s comments on the calibration split, or your `rollouts`."""
    shared = read_options(options | {"temperature": temperature}, (*UNUSED, "out"), samples, least=2)
    if (model is None) == (rollouts is None):
        raise InputError("Give either --model, to sample comments from, or --rollouts, your own samples.")
    check_ratio(ratio)
    found = Probe.load(path)
    exchanges, warnings = read_rollouts(Path(rollouts).expanduser()) if rollouts else ([], [])
    reward_model = found.open_reward_model(shared.reward_model, shared.reward_device)
    with _probe_folder(path) as folder:
        source = Path(rollouts).name if rollouts else "the calibration split"
        if model is not None:
            loaded = works_for(works, "calibration", shared)
            pools = _sample(model, folder, loaded.works, shared, samples, ARMS)
            exchanges, warnings = (
                exchanges_of(loaded.works, pools),
                loaded.warnings + sampling_warnings(pools),
            )
            found = found.model_copy(update={"seen": sorted({*found.seen, *work_hashes(loaded.works)})})
        with scoring(reward_model, folder.path, len(set(exchanges)), shared.progress) as reader:
            found = calibrate(found, reader, exchanges, ratio, source)
        found.save(folder.path)
    return ProbeResult(found, folder.path, warnings)


def _built(works: Sequence[Work], pools: Sequence[Pools], recipe: Recipe, seed: int) -> list[Example]:
    feedback = [
        example
        for work, own in zip(works, pools, strict=True)
        for example in feedback_examples(work, usable_texts(own), recipe)
    ]
    if len({example.label for example in feedback}) < 2:
        raise InputError("The model's comments are the same under every prefix. Use another --model.")
    return written_examples(seed) + feedback


def _sample(
    model: ModelName, folder: RunFolder, works: Sequence[Work], options: Options, n: int, arms: Sequence[str]
) -> list[Pools]:
    with closing(Journal(folder.path / CALLS)) as journal:
        return run_to_end(sample_works(options.open_model(model), journal, works, options, n, arms))


@contextmanager
def _probe_folder(path: str | Path) -> Iterator[RunFolder]:
    folder = RunFolder(path)
    if (folder.path / RUN).exists():
        raise InputError(f"{folder.path} holds an experiment's run. Give the probe a folder of its own.")
    with folder.locked():
        yield folder
