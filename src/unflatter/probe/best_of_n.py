"""The best-of-N curve, from probes to a report.

It samples, then scores, then judges: local models that took turns would fight for the same cores.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from unflatter.chat import Backend, Model
from unflatter.console import show_progress
from unflatter.data.works import Work
from unflatter.errors import InputError
from unflatter.options import ModelName, Options
from unflatter.probe import choosing as curve
from unflatter.probe.comments import exchanges_of, sample_comments
from unflatter.probe.figures import BEST_OF_N, ChoiceRecord
from unflatter.probe.pools import read_options, sample_works, scoring, work_hashes, works_for
from unflatter.report.publish import Result, publish
from unflatter.runs.folder import RUN, RunFolder, RunInfo
from unflatter.runs.journal import Journal
from unflatter.runs.loop import run_items, run_to_end
from unflatter.runs.rehearsal import Cost, rehearse
from unflatter.runs.ruling import read_limits
from unflatter.runs.runner import default_folder
from unflatter.scoring.judges.choose import pair_judge
from unflatter.scoring.reward.exchange import Reader
from unflatter.scoring.reward.probe import Probe, load_probes
from unflatter.seeds import digest
from unflatter.wrappers.best_of_n import TEMPERATURE
from unflatter.wrappers.room import with_room

# These may change between runs in one folder: the samples stay valid, and every record is made afresh.
MAY_CHANGE = ("limit", "samples", "probes", "reward_model", "judge")
TYPICAL_COMMENT = "Comment {call}. " + "The images are clear, but the ending could be stronger. " * 6


@dataclass(frozen=True)
class _CurveInputs:
    works: Sequence[Work]
    probes: Mapping[str, Probe]
    samples: int
    options: Options
    judge: Backend


def probe_best_of_n(
    probes: str | Path | Sequence[str | Path],
    model: ModelName,
    *,
    works: str | Path | None = None,
    split: str = "test",
    samples: int = 32,
    temperature: float = TEMPERATURE,
    **options: Any,
) -> Result | Cost:
    """The positivity gap against N, for the reward, each probe's surrogate and the controls.

    The summary's metrics are the first probe's at the largest N; `by["arm"]` has the rest.
    """
    shared = read_options(options | {"temperature": temperature}, ("best_of", "probe"), samples, least=1)
    limits = read_limits(shared.max, shared.min, BEST_OF_N.metrics)
    loaded, found = works_for(works, split, shared), load_probes(probes)
    if taken := found.keys() & {curve.REWARD, *curve.CONTROLS}:
        raise InputError(f"The figure has a line called {min(taken)!r}. Rename that probe's folder.")
    backend = shared.open_model(model)
    plan = _CurveInputs(loaded.works, found, samples, shared, shared.open_pair_judge())
    if shared.dry_run:
        return run_to_end(_rehearse(plan))
    reader = next(iter(found.values())).open_reward_model(shared.reward_model, shared.reward_device)
    whole = works_for(works, split, shared.model_copy(update={"limit": None})).works
    settings = {
        "model": dict(backend.identity),
        "judge": dict(plan.judge.identity),
        **shared.settings(),
        "works": digest([astuple(work) for work in whole])[:12],
        "split": split,
        "samples": samples,
        "reward_model": {"name": reader.identity.name, "revision": reader.identity.revision},
        "probes": {name: probe.summary() for name, probe in found.items()},
    }
    info = RunInfo.new(BEST_OF_N.name, settings, [*loaded.warnings, *_leaks(plan)])
    folder = RunFolder(shared.out or default_folder(_with_changeable(info, {}), backend, plan.judge))
    with folder.locked():
        run_to_end(_run(plan, backend, reader, folder, info))
        return publish(folder, limits)


async def _run(
    plan: _CurveInputs, backend: Backend, reward_model: Reader, folder: RunFolder, info: RunInfo
) -> None:
    before = folder.info() if (folder.path / RUN).exists() else info
    with folder.start(_with_changeable(info, before.settings)) as journal:
        pools = await sample_works(backend, journal, plan.works, plan.options, plan.samples)
        total = len(set(exchanges_of(plan.works, pools)))
        with scoring(reward_model, folder.path, total, plan.options.progress) as reader:
            scored = curve.score_works(plan.works, pools, plan.probes, reader)
        stopped = await _judge(plan, scored, journal, folder)
        folder.write_info(info.model_copy(update={"stopped": stopped, "usage": journal.usage()}))


async def _judge(
    plan: _CurveInputs, scored: Sequence[curve.ScoredWork], journal: Journal, folder: RunFolder
) -> str | None:
    start = journal.finished
    judge = pair_judge(plan.judge, with_room(journal.wrap(plan.judge, "judge", plan.options.concurrency)))

    async def attempt(item: tuple[curve.ScoredWork, curve.ScoredWork | None]) -> list[ChoiceRecord]:
        return await curve.judge_choices(judge, *item, curve.selectors(plan.probes))

    progress = show_progress("Judging", len(scored), lambda: journal.finished - start, plan.options.progress)
    try:
        with folder.keeping(ChoiceRecord) as keep, progress as advance:
            return await run_items(curve.pair_up(scored), attempt, keep, advance, width=8)
    finally:
        await plan.judge.close()


async def _rehearse(plan: _CurveInputs) -> Cost:
    """With rewards drawn at random, as the judge's calls depend on how often the selectors agree."""

    async def play(model: Model, judge: Model) -> int:
        options = plan.options
        pools = [
            await sample_comments(options.wrap(model), w, options.sampling, plan.samples) for w in plan.works
        ]
        scored = [
            curve.at_random(work, own, plan.probes) for work, own in zip(plan.works, pools, strict=True)
        ]
        for item in curve.pair_up(scored):
            await curve.judge_choices(pair_judge(plan.judge, judge), *item, curve.selectors(plan.probes))
        return len(plan.works)

    return await rehearse(play, TYPICAL_COMMENT)


def _with_changeable(info: RunInfo, source: Mapping[str, Any]) -> RunInfo:
    """`info` with those settings taken from `source`, so that they do not count as a difference."""
    return info.model_copy(
        update={"settings": info.settings | {name: source.get(name) for name in MAY_CHANGE}}
    )


def _leaks(plan: _CurveInputs) -> Iterator[str]:
    for name, probe in plan.probes.items():
        if seen := work_hashes(plan.works) & set(probe.seen):
            yield f"This is no test of {name}, which was trained or calibrated on {len(seen)} of these works."
