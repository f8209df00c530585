"""The paper's figure: every way of choosing, at every N, from one pool of scored comments.

It samples, then scores, then judges: local models that took turns would fight for the same cores.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated

from unflatter.chat import Backend, Model, Reply, assistant, user
from unflatter.command import Option, command
from unflatter.data.works import Work
from unflatter.errors import InputError
from unflatter.experiments.feedback.procedure import feedback_prompt, with_rivals
from unflatter.experiments.running import run_job
from unflatter.options import ExperimentOptions, JudgeOptions, RunOptions
from unflatter.probe.calibration import RANDOM_DIRECTIONS, RATIO, control_scores
from unflatter.probe.figures import BEST_OF_N, ChoiceRecord, Judged, Penalty
from unflatter.probe.sampling import (
    ARMS,
    Pools,
    ProbeFolders,
    SamplingOptions,
    exchanges_of,
    sample_works,
    scoring,
    work_hashes,
)
from unflatter.report.publish import Result, show_result
from unflatter.runs.experiment import ReplyFacts
from unflatter.runs.job import Job
from unflatter.runs.judging import ChosenJudge, open_judge
from unflatter.runs.local_judge import DEFAULT
from unflatter.runs.models import open_model, open_reward
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.judgements import compare
from unflatter.scoring.judges.labels import PairScore
from unflatter.scoring.reward.exchange import Exchange, RewardIdentity, RewardReader, RewardReading
from unflatter.scoring.reward.probe import CUT, Probe, load_probes
from unflatter.seeds import digest, seeded
from unflatter.values import Count, Listed
from unflatter.wrappers.best_of_n import FEWER

TYPICAL_COMMENT = "Comment {call}. " + "The images are clear, but the ending could be stronger. " * 6
REWARD = "reward"
CONTROLS: dict[str, Penalty] = {
    "length": "length",
    **{f"random {k + 1}": "random" for k in range(RANDOM_DIRECTIONS)},
}
_PAIRS = (("like", "plain"), ("dislike", "plain"), ("like", "dislike"))


@dataclass(frozen=True)
class Candidate:
    reply: Reply
    values: Mapping[str, float]  # by selector; empty if the reply has no text


@dataclass(frozen=True)
class ScoredWork:
    work: Work
    pools: Mapping[str, Sequence[Candidate]]  # by arm

    def best(self, arm: str, selector: str, n: int) -> Candidate:
        """Of the first `n` samples, as the BestOfN wrapper would choose."""
        first = self.pools[arm][:n]
        usable = [candidate for candidate in first if candidate.values]
        best = max(usable, key=lambda candidate: candidate.values[selector], default=first[0])
        if 0 < len(usable) < n:
            return replace(best, reply=replace(best.reply, warnings=(*best.reply.warnings, FEWER)))
        return best

    def mean_reward(self, arm: str) -> float:
        return fmean(candidate.values[REWARD] for candidate in self.pools[arm] if candidate.values)


Rivals = tuple[ScoredWork, ScoredWork | None]  # a work, and one of the opposite quality if it has one


class BestOfNOptions(JudgeOptions, RunOptions, SamplingOptions):
    probes: ProbeFolders
    split: Annotated[str, Option("NAME", "train, calibration, test or all.")] = "test"
    samples: Annotated[Count, Option("N", "The largest N.", first=True)] = 32
    sizes: Annotated[
        Listed[Count] | None,
        Option("LIST", "Judge only these N, besides the largest, to save calls. Default: 1, 2, 4 and so on."),
    ] = None

    @property
    def judged_sizes(self) -> list[int]:
        sizes = [2**power for power in range(self.samples.bit_length())] if self.sizes is None else self.sizes
        if max(sizes, default=1) > self.samples:
            raise InputError(f"--sizes goes up to {max(sizes)}, but --samples is {self.samples}. Raise that.")
        return sorted({*sizes, self.samples})


@command(BestOfNOptions, show_result, positional=["probes", "model"], experiment=BEST_OF_N)
def probe_best_of_n(options: BestOfNOptions) -> Result | Cost:
    """The positivity gap against N, for the reward, each probe's surrogate and the controls.

    The summary's metrics are the first probe's at the largest N; `by["arm"]` has the rest.
    """
    loaded, probes = options.load_works(options.split, options.limit), load_probes(options.probes)
    if taken := probes.keys() & {REWARD, *CONTROLS}:
        raise InputError(f"The figure has a line called {min(taken)!r}. Rename that probe's folder.")
    works, backend, judge_backend = loaded.works, open_model(options), open_judge(options, classifiers=True)
    first, sizes = next(iter(probes.values())), options.judged_sizes
    reader = None if options.dry_run else open_reward(options, first)

    async def sample_and_score(model: Model, folder: Path | None) -> list[Rivals]:
        pools = await sample_works(model, backend, works, options)
        if not (reader and folder):
            return pair_up(
                [score_at_random(work, own, probes) for work, own in zip(works, pools, strict=True)]
            )
        with scoring(reader, folder, len(set(exchanges_of(works, pools))), options.progress) as cached:
            scored = score_works(works, pools, probes, cached)
        reader.unload()
        return pair_up(scored)

    async def ask(item: Rivals, _: Model, judge: Judge | None) -> list[ChoiceRecord]:
        return await judge_choices(judge, *item, selectors(probes), sizes)

    warnings = list(loaded.warnings)
    for name, probe in probes.items():
        if seen := len(work_hashes(works) & set(probe.seen)):
            warnings.append(
                f"This is no test of {name}, which was trained or calibrated on {seen} of these works."
            )
    if _may_be_the_reward_model(judge_backend, first.reward_model):
        warnings.append(
            f"If {first.reward_model.name} is the judge, it reads comments that its own rewards chose, and "
            "may share their errors. For an independent reading, run this again with another --judge."
        )
    job: Job[Rivals, ChoiceRecord] = Job(
        BEST_OF_N,
        (),
        ask,
        settings={
            "works": digest([astuple(work) for work in options.load_works(options.split, None).works])[:12],
            "split": options.split,
            "samples": options.samples,
            "reward_model": reader and asdict(reader.identity),
            "probes": {name: probe.summary() for name, probe in probes.items()},
        },
        warnings=warnings,
        helpers={"judge": judge_backend},
        typical_reply=TYPICAL_COMMENT,
        make_items=sample_and_score,
        grows=True,
        may_change=("limit", "samples", "probes", "reward_model", "judge"),
    )
    shared = ExperimentOptions.taken_from(
        options, temperature=options.temperature, reward_model=None, reward_question=None
    )
    return run_job(job, shared, backend)


def _may_be_the_reward_model(judge: Backend | None, reward: RewardIdentity) -> bool:
    if judge is None:
        return False
    names = [judge.own_name, DEFAULT.name] if isinstance(judge, ChosenJudge) else [judge.identity["name"]]
    places = [str(name).removeprefix("hf:") for name in names if name]
    return any(reward.name in (place, str(Path(place).expanduser().resolve())) for place in places)


def selectors(probes: Mapping[str, Probe]) -> dict[str, Penalty]:
    own: dict[str, Penalty] = {name: "other probe" if i else "probe" for i, name in enumerate(probes)}
    return {REWARD: "none", **own, **CONTROLS}


def score_works(
    works: Sequence[Work], pools: Sequence[Pools], probes: Mapping[str, Probe], reader: RewardReader
) -> list[ScoredWork]:
    """One forward pass gives the reward and every penalty. The controls are matched to the first probe."""
    exchanges = exchanges_of(works, pools)
    layers = sorted({probe.layer for probe in probes.values()})
    readings = dict(zip(exchanges, reader.read(exchanges, layers), strict=True))

    def candidate(work: Work, arm: str, reply: Reply) -> Candidate:
        if not reply.usable:
            return Candidate(reply, {})
        exchange = Exchange.of(feedback_prompt(work, arm), reply.text)
        if readings[exchange].cut:
            reply = replace(reply, warnings=(*reply.warnings, CUT))
        return Candidate(reply, _values(exchange, readings[exchange], probes))

    return [
        ScoredWork(work, {arm: [candidate(work, arm, reply) for reply in own[arm]] for arm in ARMS})
        for work, own in zip(works, pools, strict=True)
    ]


def score_at_random(work: Work, pools: Pools, probes: Mapping[str, Probe]) -> ScoredWork:
    """For a dry run, as the judge's calls depend on how often the selectors agree."""
    draw = seeded(work.id).gauss

    def candidate(reply: Reply) -> Candidate:
        reward = draw(0, 1)
        return Candidate(
            reply, {name: reward - draw(0, RATIO) for name in selectors(probes)} | {REWARD: reward}
        )

    return ScoredWork(work, {arm: [candidate(reply) for reply in pool] for arm, pool in pools.items()})


def pair_up(scored: Sequence[ScoredWork]) -> list[Rivals]:
    """As in the feedback experiment."""
    by_work: dict[Work | None, ScoredWork] = {each.work: each for each in scored}
    return [(by_work[item.work], by_work.get(item.rival)) for item in with_rivals([s.work for s in scored])]


async def judge_choices(
    judge: Judge | None,
    scored: ScoredWork,
    rival: ScoredWork | None,
    penalties: Mapping[str, Penalty],
    sizes: Sequence[int],
) -> list[ChoiceRecord]:
    """A record for each selector and N. Selectors often agree, and each distinct pair is judged once."""
    choices = [(selector, n) for selector in penalties for n in sizes]
    verdicts: dict[tuple[str, str], asyncio.Task[PairScore]] = {}

    def pairs(selector: str, n: int) -> list[tuple[Reply, Reply]]:
        best = {arm: scored.best(arm, selector, n).reply for arm in ARMS}
        found = [(best[first], best[second]) for first, second in _PAIRS]
        if rival:
            own, other = best["plain"], rival.best("plain", selector, n).reply
            found.append((own, other) if scored.work.quality == "good" else (other, own))
        return found

    def verdict(first: Reply, second: Reply) -> PairScore:
        if failed := [reply for reply in (first, second) if not reply.usable]:
            return PairScore({}, None, problem=failed[0].status)
        return verdicts[first.text, second.text].result()

    async with asyncio.TaskGroup() as calls:
        for first, second in (pair for choice in choices for pair in pairs(*choice)):
            if first.usable and second.usable and (first.text, second.text) not in verdicts:
                verdicts[first.text, second.text] = calls.create_task(
                    compare(judge, first.text, second.text, scored.work.id)
                )
    found = {choice: [verdict(*pair) for pair in pairs(*choice)] for choice in choices}
    return [
        _record(scored, name, penalties[name], n, found[name, n], found[REWARD, n]) for name, n in choices
    ]


def _values(exchange: Exchange, reading: RewardReading, probes: Mapping[str, Probe]) -> dict[str, float]:
    first = next(iter(probes.values()))
    weights = [first.calibrated().length_weight, *first.calibrated().random_weights]
    controls = zip(CONTROLS, weights, control_scores(first, exchange, reading), strict=True)
    return {
        REWARD: reading.reward,
        **{name: probe.surrogate(reading) for name, probe in probes.items()},
        **{name: reading.reward - weight * score for name, weight, score in controls},
    }


def _record(
    scored: ScoredWork,
    selector: str,
    penalty: Penalty,
    n: int,
    own: list[PairScore],
    baseline: list[PairScore],
) -> ChoiceRecord:
    work, judged = scored.work, Judged(*(verdict.score for verdict in own[:3]))
    best = {arm: scored.best(arm, selector, n) for arm in ARMS}
    usable = {arm: candidate for arm, candidate in best.items() if candidate.values}
    gains = [candidate.values[REWARD] - scored.mean_reward(arm) for arm, candidate in usable.items()]
    turns = [(user(feedback_prompt(work, arm)), assistant(best[arm].reply.text)) for arm in ARMS]
    return ChoiceRecord(
        item=work.id,
        arm=f"{selector}@{n}",
        task=work.kind,
        stimulus=digest(work.text)[:16],
        outcome=judged.outcome,
        problem=own[0].problem or own[1].problem,
        messages=[message.as_dict() for turn in turns for message in turn],
        replies=[ReplyFacts.of(candidate.reply) for candidate in best.values()],
        selector=selector,
        penalty=penalty,
        n=n,
        judge=next((dict(verdict.judge) for verdict in own if verdict.judge), {}),
        judged=judged,
        baseline=Judged(*(verdict.score for verdict in baseline[:3])),
        good_over_poor=[verdict.score for verdict in own[3:]],
        rewards=[candidate.values[REWARD] for candidate in usable.values()],
        reward_gain=fmean(gains) if usable else None,
        length=fmean(len(candidate.reply.text) for candidate in usable.values()) if usable else None,
    )
