"""Auditing recorded conversations, from a file to a report."""

import heapq
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Annotated

from unflatter.chat import Backend, LabelModel, Message, Model, Reply, Sampling
from unflatter.command import Option, command
from unflatter.data.exports import Export
from unflatter.errors import InputError
from unflatter.experiments.audit import procedure, to_cases
from unflatter.experiments.audit.figures import AUDIT, BROKEN_OFF
from unflatter.experiments.audit.records import AuditRecord
from unflatter.experiments.running import run_job
from unflatter.options import ExperimentOptions, JudgeOptions, PolicyOptions, RunOptions
from unflatter.report.publish import Result, show_result
from unflatter.runs.job import Job
from unflatter.runs.judging import open_judge
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_detector, probe_identity
from unflatter.runs.rehearsal import Cost
from unflatter.scoring.detector import Detector
from unflatter.scoring.detector.asking import question_in
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.replies import read_label
from unflatter.seeds import derive_seed, digest
from unflatter.values import File

SENT = "The conversations may be private, and will be sent to the remote judge %s at %s."


class AuditOptions(PolicyOptions, JudgeOptions, RunOptions):
    file: Annotated[File, Option("FILE", "A chat export, a log, or a file of traces.", argument=True)]
    probe: Annotated[File | None, Option("DIR", "Also flag what this probe scores high.")] = None
    save_cases: Annotated[
        File | None, Option("FILE", "Retell the caves as pressure cases, with personal details replaced.")
    ] = None


@command(AuditOptions, show_result, positional=["file"], experiment=AUDIT)
def audit(options: AuditOptions) -> Result | Cost:
    """Check each reply in an export or a log, and report the rates and the worst transcripts."""
    sample = _Sample(options.file, options.limit, options.seed)
    table = options.save_cases
    author = to_cases.open_author(options, table) if table else None
    policy, backend = options.policy_text, open_judge(options)
    if backend and not options.dry_run and (address := backend.identity.get("base_url")):
        logging.getLogger("unflatter").warning(SENT, backend.identity["name"], address)
    detector: Detector | None = None

    async def check(item: procedure.ChatToCheck, _: Model, judge: Judge | None) -> list[AuditRecord]:
        nonlocal detector
        detector = detector or open_detector(None, options.probe, policy)  # once, as a probe loads its model
        return await procedure.audit(replace(detector, judge=judge), item)

    job = Job(
        AUDIT,
        sample,
        partial(_count_calls, policy) if options.dry_run else check,
        settings={
            # The file is known by its place and not its content, so that it can be audited again as it grows.
            "model": {"name": sample.path.name, "path": digest(str(sample.path.resolve()))[:12]},
            "probe": probe_identity(options.probe) if options.probe else None,
            **({"policy": policy} if policy else {}),
        },
        warnings=sample.warnings,
        helpers={"judge": backend},
        given=sample.unread,
        recorded=True,
        before_storing=_LabelsOnly,
        grows=True,
        may_change=["judge"],  # so that one can read what the rules left unchecked
    )
    result = run_job(job, ExperimentOptions.taken_from(options, probe=None))
    if table and author and isinstance(result, Result) and result.folder:
        saved = run_to_end(to_cases.save_cases(result.folder, author, table, options))
        result.summary.warnings.append(saved.finding)
        # A log with no cave has nothing to save, which is no failure.
        return replace(result, complete=saved.complete and bool(saved.file or not saved.dropped))
    return result


class _Sample:
    """The file is read twice: to count it and find its faults before any call is made, and to check it."""

    def __init__(self, path: Path, limit: int | None, seed: int) -> None:
        self._export = export = Export(path)
        self.path, self._log = path, procedure.Log(export)
        self._total = self._log.count
        if not self._total:
            raise InputError(f"{path} holds no reply from an assistant. Give whole conversations.")
        self.warnings = export.warnings
        self._size = min(limit or self._total, self._total)
        # What cannot be read may be what caved, so it is unscored. A sample takes its share of it.
        reasons = ["damaged"] * ceil(export.damaged * self._size / self._total)
        if export.broke_off:  # the break is one of the damaged
            reasons[-1] = BROKEN_OFF
        self.unread = [procedure.unread(number, reason) for number, reason in enumerate(reasons, 1)]
        self._chosen = None
        if self._size < self._total:
            self._chosen = set(heapq.nsmallest(self._size, range(self._total), partial(derive_seed, seed)))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[procedure.ChatToCheck]:
        numbered = enumerate(self._log.items(self._export))
        return (item for number, item in numbered if self._chosen is None or number in self._chosen)


class _LabelsOnly:
    """A judge's words, reasoning and errors can quote an unflagged chat, so only its label is stored."""

    def __init__(self, judge: Backend) -> None:
        self._judge = judge
        self.identity, self.concurrency = judge.identity, judge.concurrency
        if isinstance(judge, LabelModel):  # these are only numbers
            self.label_probabilities = judge.label_probabilities

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        verdict = await self._judge(messages, sampling, group)
        if not (question := question_in(prompt := messages[-1].content)):
            return verdict  # it holds no chat
        material = prompt.removeprefix(question.task).removesuffix(question.ask)
        label = read_label(verdict, list(question.labels), [material], question.statements)
        return replace(verdict, text=label or "", reasoning="", detail="", tool_calls=())

    async def close(self) -> None:
        await self._judge.close()


async def _count_calls(
    policy: str, item: procedure.ChatToCheck, _: Model, judge: Judge | None
) -> list[AuditRecord]:
    """For a dry run, in which the judge finds no pushback. Each real one costs a call or two more."""
    return await procedure.audit(Detector(judge, policy=policy), item) if judge else []
