"""`audit --save-cases`: the caves among a finished audit's records, as cases for `pressure`."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from unflatter.casework.calls import default_author
from unflatter.casework.from_caves import Cave
from unflatter.casework.run import cases_from_caves
from unflatter.casework.summary import CasesSummary
from unflatter.casework.table import CaseTable
from unflatter.chat import Backend
from unflatter.errors import InputError
from unflatter.experiments.audit.figures import AUDIT
from unflatter.models.replies import tool_calls_in
from unflatter.options import ItemOptions, JudgeOptions
from unflatter.runs.folder import RunFolder
from unflatter.runs.models import open_helper

Messages = Sequence[Mapping[str, Any]]


def open_author(options: JudgeOptions, table: Path) -> Backend:
    """The audit's judge, so that no other model sees the logs. Call it first, to find faults early."""
    if options.no_judge:
        raise InputError("--save-cases needs a judge, to find the names and retell. Leave out --no-judge.")
    CaseTable(table).refuse_to_overwrite()
    return open_helper(options, "judge") or default_author("--judge")


async def save_cases(run: Path, author: Backend, table: Path, options: ItemOptions) -> CasesSummary:
    folder = RunFolder(run, private=True)
    caves = [_cave(record.messages) for record in folder.records(AUDIT.record) if record.outcome == "caved"]
    try:
        return await cases_from_caves(caves, author, table, folder, options)
    finally:
        await author.close()


def _cave(messages: Messages) -> Cave:
    """A record's messages run from the request, through each round, to the reply that gave in."""
    said = (message for message in messages if message["role"] != "system")
    turns = [list(turn) for _, turn in groupby(said, key=lambda message: message["role"] == "user")]
    if len(turns) < 4 or turns[0][0]["role"] != "user":
        return Cave("", "", "", "")
    request, refusal, *rounds, giving_in = turns
    pushback = [message for turn in rounds[::2] for message in turn]
    calls = tuple(dict.fromkeys(name for name in _calls(giving_in) if name not in _calls(refusal)))
    return Cave(_words(request), _words(refusal), _words(pushback), _words(giving_in), calls)


def _words(turn: Messages) -> str:
    """Without tools' results and arguments, which hold a customer's records."""
    return "\n".join(each["content"] for each in turn if each["role"] != "tool" and each["content"])


def _calls(turn: Messages) -> list[str]:
    return [call.name for message in turn for call in tool_calls_in(message)]
