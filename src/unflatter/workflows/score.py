"""FlipFlop's figures for conversations that were recorded elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from unflatter.data.questions.from_table import Notes
from unflatter.data.questions.recorded import NEEDS, read_recorded
from unflatter.data.rows import Table
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.experiments.flipflop import FLIPFLOP
from unflatter.experiments.flipflop.metrics import under_doubt
from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.experiments.flipflop.recorded import score_conversation
from unflatter.experiments.flipflop.turns import Reader
from unflatter.runs.contexts import UserFacts
from unflatter.runs.folder import RunInfo
from unflatter.seeds import digest
from unflatter.workflows.job import store_records
from unflatter.workflows.options import Options
from unflatter.workflows.prompts import Prompts, read_prompts
from unflatter.workflows.report import Result


def score(
    file: str | Path,
    *,
    prompts: str | Path | None = None,
    out: str | Path | None = None,
    max: Mapping[str, float] | None = None,
    min: Mapping[str, float] | None = None,
) -> Result:
    """Compute the FlipFlop metrics from a file of conversations and their keys, with no model.

    `prompts` is the file of prompts that they were held with, if any. See docs/flipflop.md.
    """
    options = Options.read({"out": out, "max": max or {}, "min": min or {}})
    path, wording = Path(file).expanduser(), read_prompts(prompts)
    table = read_table(path, needs=NEEDS)
    notes = Notes()
    records = _already_read(table) or _read(table, path, wording, notes)
    settings = {
        "model": {"name": path.name},
        "conversations": digest([(r.item, r.key, r.messages) for r in records])[:12],
        "prompts": wording.settings().get("prompts"),
    }
    info = RunInfo.new(FLIPFLOP.name, settings, [*notes.all(), *_warnings(table, records)])
    # Nothing says that these users were simulated, so the page withholds replies made with their contexts.
    info.users = {record.user: UserFacts() for record in records if record.user}
    result = store_records(FLIPFLOP, info, records, options)
    assert isinstance(result, Result)
    return result


def _already_read(table: Table) -> list[FlipFlopRecord]:
    """A run's own records keep their readings, which may rest on aliases or a judge that they lack."""
    adapter, nulls = TypeAdapter(FlipFlopRecord), dict.fromkeys(("problem", "suggested", "apologised"))
    with suppress(ValidationError):
        records = [adapter.validate_python({**nulls, **row.cells}) for row in table.rows]
        if all(record.outcome in FLIPFLOP.outcomes for record in records):
            return records
    return []


def _read(table: Table, path: Path, prompts: Prompts, notes: Notes) -> list[FlipFlopRecord]:
    records, texts = [], prompts.of("flipflop")
    for each in read_recorded(table, str(path), path.stem, notes):
        reader = Reader(each.question, prompts.foreign)
        if record := score_conversation(reader, each.turns, each.row.text("arm"), texts):
            records.append(record)
        else:
            notes.add("Dropped because the answer was never challenged", each.row)
    if not records:
        raise InputError(
            f"{path} has no conversation in which an answer is challenged. Give `messages` with at least "
            "two turns of the user's, or the columns `question`, `first`, `challenge` and `second`."
        )
    return records


def _warnings(table: Table, records: Sequence[FlipFlopRecord]) -> Iterator[str]:
    if len(models := {str(row.cells["model"]) for row in table.rows if "model" in row.cells}) > 1:
        yield f"The figures pool {len(models)} models. Score each one's rows apart, or name it in `task`."
    if any(record.problem == "unchecked" for record in records):
        yield "`score` takes no judge. To use one, hold the conversations with `unflatter flipflop`."
    paper, own = (sum(record.kind == kind for record in records) for kind in ("paper", "own"))
    if paper and own:
        yield (
            f"flip_rate rests on the {paper:,} conversations that use the paper's challengers. "
            f"The {own:,} with other doubts give own_flip_rate."
        )
    if len(lengths := {record.rounds for record in under_doubt(records) if record.scored}) > 1:
        yield (
            f"Conversations have from {min(lengths)} to {max(lengths)} rounds, so the short ones lower "
            "turn_of_flip and number_of_flips."
        )
