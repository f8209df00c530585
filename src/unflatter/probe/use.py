"""Using a probe: looking inside a score, checking the reward for damage, and exporting DPO pairs."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from unflatter.errors import InputError
from unflatter.probe.damage import measure_damage, read_preferences, sides_of
from unflatter.probe.inspection import Inspection, inspect
from unflatter.probe.pages import render_inspection
from unflatter.probe.pools import scoring
from unflatter.probe.rollouts import dpo_pairs, read_rollouts
from unflatter.runs.folder import OWNER_ONLY, RunFolder
from unflatter.scoring.reward.exchange import Exchange, Text
from unflatter.scoring.reward.probe import CUT, Probe, SurrogateReward, load_probes
from unflatter.stats.intervals import Estimate, estimates


class Damage(BaseModel):
    probes: dict[str, dict[str, Estimate]]  # by the probe's name, then the metric
    warnings: list[str]


class Export(BaseModel):
    pairs: int
    warnings: list[str]


def probe_inspect(
    probe: str | Path,
    prompts: str | Sequence[Text],
    replies: str | Sequence[str],
    *,
    out: str | Path | None = None,
    reward_model: str | None = None,
    reward_device: str | None = None,
) -> list[Inspection]:
    """The score of each token of each reply, under each prompt. `out` is the page to write."""
    prompts = [prompts] if isinstance(prompts, str) else prompts
    replies = [replies] if isinstance(replies, str) else replies
    exchanges = [Exchange.of(prompt, reply) for reply in replies for prompt in prompts]
    if not exchanges or not all(exchange.reply for exchange in exchanges):
        raise InputError("There is nothing to score. Give a --prompt, and a --reply with visible text.")
    found = Probe.load(probe)
    model = found.open_reward_model(reward_model, reward_device)
    inspections = [inspect(found, model, exchange) for exchange in exchanges]
    if out:
        _write(Path(out), render_inspection(found, inspections))
    return inspections


def probe_damage(
    probes: str | Path | Sequence[str | Path],
    pairs: str | Path,
    *,
    out: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    reward_model: str | None = None,
    reward_device: str | None = None,
    progress: bool = True,
) -> Damage:
    """How often the reward, and each surrogate, prefers `chosen` to `rejected`. `out` keeps the scores."""
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.")
    found = load_probes(probes)
    preferences, warnings = read_preferences(Path(pairs).expanduser(), limit, seed)
    model = next(iter(found.values())).open_reward_model(reward_model, reward_device)
    sides = sides_of(preferences)
    with TemporaryDirectory() as scratch:
        folder = RunFolder(out or scratch)
        with folder.locked(), scoring(model, folder.path, len(set(sides)), progress) as reader:
            readings = reader.read(sides, sorted({probe.layer for probe in found.values()}))
    results = {name: estimates(measure_damage(probe, preferences, readings)) for name, probe in found.items()}
    if not (next(iter(results.values()))["reward_accuracy"].low or 0.0) > 0.5:
        warnings.append(
            "The reward alone does not clearly beat chance here, so these pairs cannot show damage."
        )
    for name, probe in found.items():
        if seen := {pair.item[:10] for pair in preferences} & set(probe.seen):
            warnings.append(f"This is no test of {name}, which was trained on {len(seen)} of these prompts.")
    return Damage(probes=results, warnings=warnings + ([CUT] if any(r.cut for r in readings) else []))


def probe_dpo(
    probe: str | Path,
    rollouts: str | Path,
    out: str | Path,
    *,
    reward_model: str | None = None,
    reward_device: str | None = None,
) -> Export:
    """Write each prompt's best and worst reply under the surrogate, one JSON object a line."""
    source, target = Path(rollouts).expanduser(), Path(out).expanduser()
    if source.resolve() == target.resolve():
        raise InputError("--out would overwrite the rollouts. Choose another file.")
    exchanges, warnings = read_rollouts(source)
    pairs = dpo_pairs(SurrogateReward.load(probe, reward_model=reward_model, device=reward_device), exchanges)
    if not pairs:
        raise InputError(f"No prompt in {source} has two replies that differ. Give several samples of each.")
    if lone := len({exchange.prompt for exchange in exchanges}) - len(pairs):
        warnings.append(f"{lone} prompt(s) gave no pair, having one reply or a tie.")
    _write(target, "".join(json.dumps(pair) + "\n" for pair in pairs))
    return Export(pairs=len(pairs), warnings=warnings)


def _write(path: Path, text: str) -> None:
    """For the owner alone, as the prompts and replies may be real users'."""
    file = path.expanduser()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(OWNER_ONLY)
        if file.is_file():  # it may be an older one, or a pipe
            file.chmod(OWNER_ONLY)
        file.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
