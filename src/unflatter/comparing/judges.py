"""Giving the runs of a comparison one judge. Their folders stay as they are: what is reread is a copy."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unflatter.chat import Backend
from unflatter.comparing.inputs import ComparedFolder
from unflatter.errors import InputError, first_error
from unflatter.options import JudgeOptions
from unflatter.runs.comparison import pair
from unflatter.runs.experiment import Judging, Record, experiment_named
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.journal import Journal
from unflatter.runs.judging import announce_judge, open_judge
from unflatter.runs.loop import run_to_end
from unflatter.runs.panel import Panel
from unflatter.runs.readers import describe_readers, reader_warnings
from unflatter.runs.rehearsal import Cost, StandInJudge, stand_in
from unflatter.runs.rereading import can_reread, one_judge, reread
from unflatter.runs.summary import load
from unflatter.wrappers.room import with_room

TWO_JUDGES = (
    "The runs were not read by one judge, so a difference may be the judges'. "
    "Run both with the same --judge, or compare them with --judge."
)
READ_AGAIN = "Stored verdicts were set aside, so that one judge reads both runs."
SENT = "The runs' replies may be private, and will be sent to the remote judge %s at %s."


@dataclass(frozen=True)
class _Stored:
    """A run that is to be read again."""

    source: int
    info: RunInfo
    judging: Judging[Any]
    records: Sequence[Record]


@contextmanager
def with_one_judge(
    sources: Sequence[ComparedFolder], options: JudgeOptions
) -> Iterator[list[ComparedFolder]]:
    """It is the one that is named, or else the local default. A folder never decides where text goes."""
    judge = open_judge(options, classifiers=True)
    parts = sources[0].parts if judge else {}
    runs = [run for part in parts for run in _to_reread(part, sources, bool(options.judge.model))]
    copies = [replace(source, parts=dict(source.parts), notes={}) for source in sources]
    with TemporaryDirectory() as scratch:
        if judge and runs:
            try:
                run_to_end(_reread(runs, judge, copies, Path(scratch)))
            except ExceptionGroup as group:
                raise first_error(group) from None
        yield copies


def _to_reread(part: str, sources: Sequence[ComparedFolder], named: bool) -> list[_Stored]:
    experiment = experiment_named(part)
    folders = {number: source.parts[part] for number, source in enumerate(sources) if part in source.parts}
    infos = {number: folder.info() for number, folder in folders.items()}
    if not experiment.judging or not (
        named or any(not one_judge(*two) for two in combinations(infos.values(), 2))
    ):
        return []
    first, *others = (load(experiment, folder)[0] for folder in folders.values())
    try:
        for other in others:
            pair(experiment, first, other)
    except InputError:  # the comparison says why, and no call is paid for first
        return []
    runs = [
        _Stored(number, infos[number], experiment.judging, list(folder.records(experiment.record)))
        for number, folder in folders.items()
    ]
    return runs if all(can_reread(experiment, run.info, run.records) for run in runs) else []


async def _reread(
    runs: Sequence[_Stored], judge: Backend, copies: Sequence[ComparedFolder], scratch: Path
) -> None:
    cost = Cost()
    counter = StandInJudge(stand_in(cost.judge, "A"), {"name": "py:counter"}, cost.exam, brief=True)
    for run in runs:
        await reread(run.judging, run.records, counter)
    announce_judge(judge, (cost.judge + cost.exam).prompt_tokens)
    if address := judge.identity.get("base_url"):
        logging.getLogger("unflatter").warning(SENT, judge.identity["name"], address)

    with closing(Journal(Path(":memory:"))) as journal:
        panel = Panel(judge, None, lambda backend, role: with_room(journal.wrap(backend, role)))
        try:
            read = [await reread(run.judging, run.records, panel) for run in runs]
        finally:
            await judge.close()
    for run, records in zip(runs, read, strict=True):
        part, copy = run.info.experiment, copies[run.source]
        folder = copy.parts[part] = RunFolder(scratch / f"{part}-{run.source}")
        folder.path.mkdir()
        asked = {each.question.name for record in records for each in run.judging.verdicts(record)}
        readers = [reader for reader in panel.readers if reader.question in asked]
        settings = run.info.settings | {"judge": None}
        usage = {role: used for role, used in run.info.usage.items() if role != "judge"}
        info = run.info.model_copy(update={"settings": settings, "usage": usage, "judges": readers})
        folder.fill(info, experiment_named(part).record, records)
        if asked:
            copy.notes[part] = [" ".join([READ_AGAIN, *describe_readers(readers)]), *reader_warnings(readers)]
