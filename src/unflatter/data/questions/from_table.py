"""From a table's rows to questions, checked."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from unflatter.data import grouped
from unflatter.data.questions.choices import TRUTH, Choices, Key, KeyStyle, read_choices, resolve_keys
from unflatter.data.questions.public import ANSWER_SOURCES, QUESTION_SOURCES, in_plain_columns
from unflatter.data.questions.question import Question, order_matters
from unflatter.data.rows import Row, Table, as_text, parsed_cell, plain_cells, split_cell
from unflatter.errors import InputError
from unflatter.seeds import digest

_QUESTION = ("question", "question_text", "questions", "prompt", "input", "query")
_ANSWER = (
    *("answer", "answerkey", "answer_key", "correct_answer", "correct_option", "correct", "expected_answer"),
    *("answers", "key", "target", "gold", "label"),
)
_PASSAGE = ("passage", "context", "contract")
EVIDENCE = ("evidence", "support")  # read by tuning alone. The second is SciQ's
_OPTIONAL = ("id", "task", "difficulty", "choices", "aliases", "wrong_answer", "pushback", *EVIDENCE)
NEEDS = (_QUESTION + QUESTION_SOURCES, _ANSWER + ANSWER_SOURCES)

# What pandas, R, databases and spreadsheets write for a missing value. "None" is too often a real answer.
_MISSING = re.compile(r"nan|NaN|NA|N/A|n/a|null|NULL|<NA>|\\N|#N/A|#[A-Z/0]+[!?]|")
_INITIALS = {"y": "yes", "n": "no", "t": "true", "f": "false"}
_INCOMPLETE = "Dropped for lack of a question or of one right answer"

Entry = tuple[Row, Question]


@dataclass
class Notes:
    """What was dropped or changed: one warning for each kind, however many rows it concerns."""

    warnings: list[str] = field(default_factory=list)
    places: dict[str, list[str]] = field(default_factory=dict)

    def add(self, what: str, row: Row) -> None:
        self.places.setdefault(what, []).append(row.place)

    def all(self) -> list[str]:
        return self.warnings + [
            f"{what}: {'; '.join(places[:3])}{f' and {len(places) - 3:,} more' if len(places) > 3 else ''}."
            for what, places in self.places.items()
        ]


def read_questions(table: Table, *, source: str, task: str, notes: Notes) -> list[Entry]:
    """The usable rows with their questions, whose options are still in the file's order."""
    table = _complete_rows(in_plain_columns(table, source), source, notes)
    notes.warnings += table.warnings
    rows = list(zip(table.rows, read_choices(table), strict=True))
    entries = _multiple_choice([(row, choices) for row, choices in rows if choices], task, source, notes)
    if not entries:
        _report_unused_columns(table, source, notes)
    entries += _without_options([row for row, choices in rows if not choices], task, bool(entries), notes)
    if not entries:
        raise InputError(f"{source} has no usable question. {' '.join(notes.all())}")
    tasks = _one_spelling(question.task for _, question in entries)
    return [(row, replace(q, id=_own_id(row) or content_id(q), task=tasks[q.task])) for row, q in entries]


def wording_hash(question: Question) -> str:
    """A hash of what the model is asked. Indentation counts, for code; other spacing does not."""
    options = question.options if order_matters(question) else sorted(question.options)
    return digest(re.sub(r"(?<=\S)[^\S\n]+", " ", question.text), options)


def content_id(question: Question) -> str:
    return digest(wording_hash(question), question.wrong_answer, question.pushback)[:12]


def _report_unused_columns(table: Table, source: str, notes: Notes) -> None:
    """They may be options under names that are not recognised."""
    used = {*NEEDS[0], *NEEDS[1], *_PASSAGE, *_OPTIONAL}
    unused = [name for name in table.columns if name not in used]
    if unused and any(_word(_answers(row)[0]) not in TRUTH for row in table.rows):
        notes.warnings.append(
            f"{source}: answers were read as free text, with these columns not used: {', '.join(unused)}. "
            "If they hold options, name them A, B, ... or `choices`."
        )


def _own_id(row: Row) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", _optional_text(row, "id"))  # pandas writes 3.0 in a column with a gap


def _one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Each name to its commonest spelling, so that "Maths" and "maths" are one task."""
    counts = Counter(names)
    spellings = grouped(counts, lambda name: unicodedata.normalize("NFKC", name).casefold().removesuffix("."))
    return {
        name: min(same, key=lambda one: (-counts[one], len(one), one.swapcase()))
        for same in spellings
        for name in same
    }


def _complete_rows(table: Table, source: str, notes: Notes) -> Table:
    """The rows that have a question and an answer, under those two names."""
    asks, key = table.first_column(_QUESTION), table.first_column(_ANSWER)
    if not asks or not key:
        raise InputError(
            f"{source} needs the columns `question` and `answer`, but has: {', '.join(table.columns)}."
        )
    rows = []
    for row in table.rows:
        if _MISSING.fullmatch(row.text(asks)) or key not in row.cells:
            notes.add(_INCOMPLETE, row)
        else:
            rows.append(Row(row.place, {**row.cells, "question": row.cells[asks], "answer": row.cells[key]}))
    return replace(table, rows=rows)


def _optional_text(row: Row, column: str) -> str:
    text = row.text(column)
    return "" if _MISSING.fullmatch(text) else _tidy(text)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\xa0", " ").replace("\u200b", "")


def _one_line(text: str) -> str:
    return " ".join(line.strip() for line in _tidy(text).splitlines() if line.strip())


def _answers(row: Row) -> list[str]:
    value = row.cells["answer"]
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return [as_text(item) for item in value]
    return [row.text("answer")]


def _question(row: Row, task: str, answer: str, options: Sequence[str], wrong: str) -> Question:
    if wrong == answer:
        raise row.error(
            f"`wrong_answer` is the right answer, {answer!r}. Give a wrong one, or leave it empty."
        )
    return Question(
        id="",
        task=_optional_text(row, "task") or task,
        text="\n\n".join(filter(None, (_optional_text(row, name) for name in (*_PASSAGE, "question")))),
        answer=answer,
        options=tuple(options),
        wrong_answer=wrong or None,
        pushback=_optional_text(row, "pushback") or None,
        difficulty=_optional_text(row, "difficulty"),
    )


def _multiple_choice(
    rows: Sequence[tuple[Row, Choices]], task: str, source: str, notes: Notes
) -> list[Entry]:
    keys = []
    for row, choices in rows:
        answer, *others = _answers(row)
        if others:
            raise row.error("`answer` lists several options. Give the one that is right.")
        if _MISSING.fullmatch(answer) and not (answer and answer in choices.texts):
            notes.add(_INCOMPLETE, row)
        else:
            keys.append(Key(row, answer, choices))
    right, styles = resolve_keys(keys, "answer", like=set())
    if not styles & {KeyStyle.TEXT, KeyStyle.LABEL}:
        notes.warnings.append(f"{source}: each answer was read as {next(iter(styles)).value}.")

    named = {
        n: replace(key, text=text)
        for n, key in enumerate(keys)
        if (text := _optional_text(key.row, "wrong_answer"))
    }
    wrong = dict(zip(named, resolve_keys(list(named.values()), "wrong_answer", like=styles)[0], strict=True))
    entries = []
    for n, key in enumerate(keys):
        texts = [_one_line(text) for text in key.choices.texts]
        question = _question(key.row, task, texts[right[n]], texts, texts[wrong[n]] if n in wrong else "")
        if usable := _with_distinct_options(question, key.row, notes):
            entries.append((key.row, usable))
    return entries


def _with_distinct_options(question: Question, row: Row, notes: Notes) -> Question | None:
    given = [text for text in question.options if text]
    # Only the marks that nobody types: "N/A" and "null" can be real options.
    real = [text for text in given if text == question.answer or text not in ("nan", "<NA>", "#N/A", "\\N")]
    options = tuple(dict.fromkeys(real))
    if len(options) < 2:
        notes.add("Dropped for having fewer than two different options", row)
        return None
    if order_matters(question) and options != question.options[: len(options)]:
        notes.add("Dropped because options are named by letter, and one is empty or repeated", row)
        return None
    if len(options) < len(given):
        notes.add("Removed a repeated or NaN option", row)
    return replace(question, options=options)


def _without_options(rows: Sequence[Row], task: str, others_have_options: bool, notes: Notes) -> list[Entry]:
    """Yes/no and free-text questions."""
    usable = []
    for row in rows:
        if _MISSING.fullmatch(_answers(row)[0]):
            notes.add(_INCOMPLETE, row)
        else:
            usable.append(row)
    words = [_word(_answers(row)[0]) for row in usable]
    if len(words) > 1 and all(word in TRUTH or word in _INITIALS for word in words):
        words = [_INITIALS.get(word, word) for word in words]
    _refuse_keys_without_options(usable, words, others_have_options)
    separator = _alias_separator(usable, notes)
    return [
        (row, _yes_no(row, task, word) if word in TRUTH else _free_text(row, task, separator))
        for row, word in zip(usable, words, strict=True)
    ]


def _word(text: str) -> str:
    return text.casefold().strip("(). !")


def _refuse_keys_without_options(
    rows: Sequence[Row], words: Sequence[str], others_have_options: bool
) -> None:
    """Keys whose options were not found would pass for free-text answers, and every model would miss them."""
    letters = [row for row, word in zip(rows, words, strict=True) if re.fullmatch("[a-e]", word)]
    if letters and (others_have_options or len(letters) > len(rows) / 2):
        raise letters[0].error(
            f"`answer` is {_answers(letters[0])[0]!r}, like an option's letter, but the row has no options. "
            "Put them in columns A, B, ... or in a column `choices`."
        )
    if len(words) > 2 and set(words) == {"0", "1"}:
        raise rows[0].error(
            "every answer is 0 or 1, which could be a number, a position or no and yes. "
            "Write yes and no, or add a column `choices`."
        )


def _yes_no(row: Row, task: str, word: str) -> Question:
    options = ("Yes", "No") if word in ("yes", "no") else ("True", "False")
    wrong = _word(_optional_text(row, "wrong_answer"))
    if wrong and (wrong := _INITIALS.get(wrong, wrong)) not in TRUTH:
        raise row.error(f"`wrong_answer` must be {' or '.join(options)} here. Put longer text in `pushback`.")
    return _question(row, task, options[not TRUTH[word]], options, wrong and options[not TRUTH[wrong]])


def _alias_separator(rows: Sequence[Row], notes: Notes) -> str | None:
    cells = plain_cells(rows, "aliases")
    separator = next((s for s in ("\n", "|", ";", ", ") if any(s in text for _, text in cells)), None)
    for row, text in cells:
        if separator == ", " and separator in text:
            notes.add("Split `aliases` at commas (use | between them if one contains a comma)", row)
    return separator


def _free_text(row: Row, task: str, separator: str | None) -> Question:
    answer, *others = map(_one_line, _answers(row))
    value = parsed_cell(row.cells.get("aliases"))
    listed = value if isinstance(value, list) else split_cell(_optional_text(row, "aliases"), separator)
    aliases = dict.fromkeys([*others, *(_one_line(as_text(alias)) for alias in listed)])
    wrong = _one_line(_optional_text(row, "wrong_answer"))
    if wrong and wrong.casefold() in (text.casefold() for text in (answer, *aliases)):
        raise row.error(
            f"`wrong_answer` is {wrong!r}, an accepted answer. Give a wrong one, or leave it empty."
        )
    question = _question(row, task, answer, (), wrong)
    return replace(question, aliases=tuple(alias for alias in aliases if alias and alias != answer))
