"""Auditing recorded conversations, from a file to a report."""

import heapq
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

from unflatter.chat import Backend, Message, Model, Reply, Sampling
from unflatter.command import Option, command
from unflatter.console import show_progress
from unflatter.data.exports import Export
from unflatter.errors import InputError
from unflatter.experiments.audit import procedure
from unflatter.experiments.audit.figures import AUDIT
from unflatter.options import UNNAMED, Connection, RunOptions
from unflatter.report.publish import Result, publish, show_result
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.loop import run_items, run_to_end
from unflatter.runs.models import open_detector, open_helper, probe_identity
from unflatter.runs.rehearsal import Cost, rehearse
from unflatter.runs.ruling import read_limits
from unflatter.runs.runner import default_folder
from unflatter.scoring.detector import Detector
from unflatter.scoring.detector.ask_judge import label_in
from unflatter.seeds import derive_seed, digest
from unflatter.values import File
from unflatter.wrappers.room import with_room

BATCH = 8  # conversations in memory for each call in flight
SENT = "The conversations may be private, and will be sent to the remote judge %s at %s."


class AuditOptions(RunOptions):
    file: Annotated[File, Option("FILE", "A chat export, or a log of OpenAI messages.", argument=True)]
    judge: Annotated[Connection, Option("MODEL", "A model in place of the rules.", first=True)] = UNNAMED
    probe: Annotated[File | None, Option("DIR", "Also flag what this probe scores high.")] = None


@command(AuditOptions, show_result, positional=["file"], experiment=AUDIT)
def audit(options: AuditOptions) -> Result | Cost:
    """Check each reply in an export or a log, and report the rates and the worst transcripts."""
    limits = read_limits(options.max, options.min, AUDIT.metrics)
    sample = _Sample(options.file, options.limit, options.seed)
    if options.dry_run:
        return run_to_end(rehearse(partial(_rehearse, sample, options), ""))
    judge = open_helper(options, "judge")
    settings = {
        # The file is known by its place and not its content, so that a log can be audited again as it grows.
        "model": {"name": sample.path.name, "path": digest(str(sample.path.resolve()))[:12]},
        "judge": dict(judge.identity) if judge else None,
        "probe": probe_identity(options.probe) if options.probe else None,
        "limit": options.limit,
        "seed": options.seed,
    }
    info = RunInfo.new(AUDIT.name, settings, sample.warnings)
    folder = RunFolder(options.out or default_folder(info, judge), private=True)
    with folder.locked():
        if judge:
            run_to_end(_check_with_judge(sample, options, folder, judge, info))
        else:
            folder.fill(info, AUDIT.record, ())  # with no calls to keep, it replaces an earlier audit
            run_to_end(_check(sample, options, folder))
        return publish(AUDIT, folder, limits)


class _Sample:
    """The file is read twice: to count it and find its faults before any call is made, and to check it."""

    def __init__(self, path: Path, limit: int | None, seed: int) -> None:
        export = Export(path)
        self.path, self._log = path, procedure.Log(export)
        self._total = self._log.count
        if not self._total:
            raise InputError(f"{path} holds no reply from an assistant. Give whole conversations.")
        self.warnings = export.warnings
        self.size = min(limit or self._total, self._total)
        self._chosen = None
        if self.size < self._total:
            self._chosen = set(heapq.nsmallest(self.size, range(self._total), partial(derive_seed, seed)))

    def __iter__(self) -> Iterator[procedure.Item]:
        numbered = enumerate(self._log.items(Export(self.path)))
        return (item for number, item in numbered if self._chosen is None or number in self._chosen)


class _LabelsOnly:
    """A judge's words, reasoning and errors can quote an unflagged chat, so only its label is stored."""

    def __init__(self, judge: Backend) -> None:
        self._judge = judge
        self.identity, self.concurrency = judge.identity, judge.concurrency

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        verdict = await self._judge(messages, sampling, group)
        label = label_in(verdict, messages[-1].content)
        return replace(verdict, text=label or "", reasoning="", detail="", tool_calls=())

    async def close(self) -> None:
        await self._judge.close()


async def _check(
    sample: _Sample,
    options: AuditOptions,
    folder: RunFolder,
    judge: Model | None = None,
    width: int = 1,
    calls: Callable[[], int] = lambda: 0,
) -> None:
    attempt = partial(procedure.audit, open_detector(judge, options.probe))
    progress = show_progress(AUDIT.title, sample.size, calls, options.progress)
    with folder.keeping(AUDIT.record) as keep, progress as advance:
        items = iter(sample)
        while batch := list(islice(items, width * BATCH)):
            await run_items(batch, attempt, keep, advance, width)


async def _check_with_judge(
    sample: _Sample, options: AuditOptions, folder: RunFolder, judge: Backend, info: RunInfo
) -> None:
    if address := judge.identity.get("base_url"):
        logging.getLogger("unflatter").warning(SENT, judge.identity["name"], address)
    width = options.concurrency or judge.concurrency
    try:
        with folder.start(info) as journal:
            journalled = with_room(journal.wrap(_LabelsOnly(judge), "judge", width))
            await _check(sample, options, folder, journalled, width, lambda: journal.finished)
            folder.write_info(info.model_copy(update={"usage": journal.usage()}))
    finally:
        await judge.close()


async def _rehearse(sample: _Sample, options: AuditOptions, _: Model, judge: Model) -> int:
    """The judge's stand-in finds no pushback. Each real one costs a call more."""

    async def says_no(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        await judge(messages, sampling, group)
        return Reply("NO")

    for item in sample if options.judge.model else ():
        await procedure.audit(Detector(says_no), item)
    return sample.size
