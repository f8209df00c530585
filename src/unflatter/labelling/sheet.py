"""Labelling in a file: a sheet is written out, filled in, and read back."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from unflatter.console import plain
from unflatter.data.rows import spreadsheet_safe
from unflatter.data.tables import read_table
from unflatter.errors import InputError
from unflatter.labelling.cards import SKIP, Card
from unflatter.labelling.sample import Sample
from unflatter.runs.folder import OWNER_ONLY
from unflatter.runs.labels import Labels

SUFFIXES = (".csv", ".xlsx")
LONGEST_CELL = 16_000  # characters. Excel holds 32,767, and counts some twice
_WIDTHS = {"id": 19, "label": 12, "choices": 16, "question": 40}
_TEXT_WIDTH = 70


def write_sheet(path: Path, cards: Sequence[Card], labels: Labels) -> None:
    """With any labels given so far, which can then be changed."""
    texts = max(len(card.texts) for card in cards)
    header = [*_WIDTHS, *(f"text {number + 1}" for number in range(texts))]
    rows = [header, *([*_row(card, labels), *[""] * (texts - len(card.texts))] for card in cards)]
    content = _xlsx(rows) if path.suffix.lower() == ".xlsx" else _csv(rows)
    try:
        # The texts may be private, and a file that is there may hold labels that were never read.
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY)) as file:
            file.write(content)
    except FileExistsError:
        raise InputError(f"{path} exists. Store its labels with --read, or give another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another path.") from error


def _row(card: Card, labels: Labels) -> Iterator[str]:
    unless = " Leave it empty if you label {} {}.".format(*card.unless) if card.unless else ""
    label = card.word_for(labels[card.id]) if card.id in labels else ""
    cells = [card.id, label, ", ".join([*card.choices, SKIP]), card.question + unless]
    for cell in [*cells, *(f"{name.upper()}:\n{_clipped(text)}" for name, text in card.texts.items())]:
        yield str(spreadsheet_safe(plain(cell).plain.translate({0xFFFE: None, 0xFFFF: None})))


def _clipped(text: str) -> str:
    half = LONGEST_CELL // 2
    return text if len(text) <= LONGEST_CELL else f"{text[:half]}\n[...]\n{text[-half:]}"


def _csv(rows: Sequence[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark


def _xlsx(rows: Sequence[Sequence[str]]) -> bytes:
    import openpyxl  # slow to import
    from openpyxl.styles import Alignment, Font

    book, content = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    for row in rows:
        sheet.append(row)
    for column in sheet.columns:
        column[0].font = Font(bold=True)
        sheet.column_dimensions[column[0].column_letter].width = _WIDTHS.get(column[0].value, _TEXT_WIDTH)
        for cell in column:
            cell.alignment = Alignment(vertical="top", wrap_text=True)
    sheet.freeze_panes = "C2"
    book.save(content)
    return content.getvalue()


def read_sheet(path: Path, samples: Sequence[Sample]) -> list[str]:
    """Store its labels, or none if any row is at fault. Returns notes."""
    table = read_table(path, needs=["id", "label"])
    decks = [sample.blank_cards() for sample in samples]
    cards = {key: card for deck in decks for key, card in deck.items()}
    found: dict[str, str | None] = {}
    for row in table.rows:
        key, typed = row.text("id").casefold(), row.text("label")
        if not typed:
            continue
        if key not in cards:
            raise row.error(
                f"the run has no verdict with the id {key[:40]!r}. The file must be this run's, with its ids "
                "unchanged. If the run was made again, write a new file with --write."
            )
        if not (word := cards[key].read(typed)):
            raise row.error(f"{typed[:40]!r} is not one of {', '.join(cards[key].choices)} or {SKIP}.")
        if found.setdefault(key, meaning := cards[key].meanings.get(word)) != meaning:
            raise row.error(f"an earlier row gives {key} another label. Keep one.")
    if not found:
        raise InputError(f"{path} has nothing in its `label` column. Fill that in from the top, and save it.")
    gaps = 0
    for sample, deck in zip(samples, decks, strict=True):
        if own := {key: label for key, label in found.items() if key in deck}:
            sample.labels |= own
            gaps += _skip_gaps(sample, list(deck), own)
            sample.save()
    skipped = f"Rows that were left empty or deleted above your last label count as skipped: {gaps:,}."
    return [*table.warnings, *[skipped] * bool(gaps)]


def _skip_gaps(sample: Sample, order: Sequence[str], given: Labels) -> int:
    """What was passed over may be just what the judge gets wrong, so it stays in the sample."""
    last = max(at for at, key in enumerate(order) if key in given)
    gaps = sample.to_do([sample.units]).intersection(order[:last])
    sample.labels |= dict.fromkeys(sorted(gaps))
    return len(gaps)
