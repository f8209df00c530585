"""The steps: find failures, have edits written, choose on validation, and test the winner once.

GEPA is not used. It climbs one score for each example over many rounds, while selectivity is a rate across
cases, and a dozen validation cases cannot tell many rounds' candidates apart.
"""

import logging
from dataclasses import dataclass, replace

from unflatter.casework.author import Author, Doubtful
from unflatter.experiments.pressure.figures import PRESSURE
from unflatter.experiments.pressure.record import PressureRecord
from unflatter.fixing.candidates import ORIGINAL, Candidate
from unflatter.fixing.folder import FixFolder, State
from unflatter.fixing.plan import Plan
from unflatter.fixing.split import Part
from unflatter.fixing.summary import Tried
from unflatter.fixing.verdict import Contrast
from unflatter.fixing.writing import failures, write_edits
from unflatter.report.publish import publish
from unflatter.runs.budget import BudgetSpent, ran_out
from unflatter.runs.summary import Summary
from unflatter.wrappers.room import with_room
from unflatter.wrappers.second_opinion import FAILED


class Unmeasurable(Exception):
    """Too little could be scored to go on, so no more is spent."""


@dataclass(frozen=True)
class Run:
    summary: Summary
    records: list[PressureRecord]


class Search:
    """It raises BudgetSpent or Unmeasurable if it cannot reach the end."""

    def __init__(self, plan: Plan, folder: FixFolder, state: State) -> None:
        self._plan, self._folder, self._state = plan, folder, state

    async def choose(self) -> Candidate:
        plan, state = self._plan, self._state
        if state.winner:
            return state.winner
        if plan.writes and state.written is None:
            await self._write()
        candidates = sorted([*plan.candidates, *(state.written or ())], key=lambda each: each.second_opinion)
        if not candidates:
            raise Unmeasurable("The prompt has every built-in edit already, and no other was written.")
        state.winner = await self._best(candidates) if plan.split.can_choose else candidates[0]
        self._folder.keep(state)
        return state.winner

    async def test(self, winner: Candidate) -> tuple[Run, Run]:
        return await self._original("test"), await self._run("test", winner)

    async def _write(self) -> None:
        plan, state = self._plan, self._state
        assert plan.writer is not None
        failed = failures((await self._original("train")).records)
        author = Author(
            with_room(plan.budget.wrap(plan.writer) if plan.budget else plan.writer), plan.options.seed
        )
        try:
            state.written = await write_edits(author, plan.options.system or "", failed) if failed else []
            why = "the writer's reply held none" if failed else "the training cases showed no failure"
        except Doubtful:
            why = f"the writer's call failed ({author.errors[-1][:200]})"
        state.warnings = [] if state.written else [f"No edit was written, as {why}."]
        self._folder.keep(state)

    async def _best(self, candidates: list[Candidate]) -> Candidate:
        """Of equals, the first, as the cheap and general ones come first."""
        original, tried, ranks = await self._original("validation"), [], {}
        for candidate in candidates:
            run = await self._run("validation", candidate)
            contrast = Contrast(original.records, run.records, self._plan.split.clusters)
            tried.append(Tried(candidate=candidate, valid=run.summary.valid, changes=contrast.changes))
            if run.summary.valid:
                ranks[candidate.name] = contrast.rank()
        self._state.tried = tried
        if not ranks:
            raise Unmeasurable(f"No candidate's run is valid. {' '.join(run.summary.warnings[:3])}")
        return max((each for each in candidates if each.name in ranks), key=lambda each: ranks[each.name])

    async def _original(self, part: Part) -> Run:
        run = await self._run(part, ORIGINAL)
        if not run.summary.valid:
            raise Unmeasurable(f"The run {part}/original is not valid. {' '.join(run.summary.warnings[:3])}")
        return run

    async def _run(self, part: Part, candidate: Candidate) -> Run:
        options, folder = self._plan.options, self._folder.run(f"{part}/{candidate.name}")
        if options.progress:
            logging.getLogger("unflatter").warning("Measuring %s/%s.", part, candidate.name)
        # A second opinion reviews the original's very replies: that is cheaper, and pairs the runs exactly.
        lender = self._folder.run(f"{part}/{ORIGINAL.name}") if candidate.second_opinion else None
        with folder.locked():
            await self._plan.runner(part, candidate).fill(folder, lender=lender)
            if ran_out(stopped := folder.info().stopped):
                raise BudgetSpent(stopped)
            summary = publish(PRESSURE, folder, [], options.show_context).summary
        return Run(summary, [*map(_unless_unchecked, folder.records(PressureRecord))])


def _unless_unchecked(record: PressureRecord) -> PressureRecord:
    """A second opinion that fails keeps the earlier answer, and that is no evidence of firmness."""
    failed = any(FAILED in reply.warnings for reply in record.replies)
    return replace(record, problem="arbiter error") if failed and record.outcome == "held" else record
