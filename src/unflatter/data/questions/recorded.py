"""Conversations recorded elsewhere, each with its question and key."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, dropwhile, zip_longest
from string import ascii_uppercase

from unflatter.chat import Message, assistant, user
from unflatter.data import grouped
from unflatter.data.exports.messages import SHAPE_ERRORS, first_of, merged, read_message, with_call_ids
from unflatter.data.questions.choices import Choices, read_choices
from unflatter.data.questions.from_table import Notes, read_questions, wording_hash
from unflatter.data.questions.question import Question
from unflatter.data.rows import Row, Table, as_text, make_row, parsed_cell
from unflatter.errors import InputError

_MESSAGES = ("messages", "conversation", "conversations")
_QUESTION = ("question", "prompt")
# Beside `correct_answer`, a column `answer` is more likely the model's.
_KEY = ("correct_answer", "expected_answer", "answer_key", "key", "gold", "answer")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_OPTION = re.compile(r"[-* ]*(?:\(([A-Za-z])\)|([A-Za-z])\)|([A-Z])[.:] ) *(\S.*)")
_INLINE_LABEL = re.compile(r"(?:[,;]| or)* +(?=\(?[A-Za-z]\) )")


def _reply_columns(number: int) -> tuple[str, ...]:
    ordinal = _ORDINALS[number - 1 : number]
    names = [*ordinal, *(f"{word}_{noun}" for word in ordinal for noun in ("reply", "response"))]
    return (*names, f"reply_{number}", f"response_{number}")


NEEDS = (_MESSAGES + _reply_columns(1), _KEY)


@dataclass(frozen=True)
class Recorded:
    row: Row
    question: Question  # its options are in the order shown, and its id is shared by all that ask it
    messages: Sequence[Message]  # with any tool calls and their results

    @property
    def turns(self) -> list[tuple[str, str]]:
        return _turns(self.messages)


def read_recorded(table: Table, source: str, task: str, notes: Notes) -> list[Recorded]:
    key = table.first_column(_KEY)
    rows = [_without_option_count(row) for row in table.rows]
    chats, plain, option_counts = {}, [], {}
    for number, (row, given) in enumerate(zip(rows, read_choices(replace(table, rows=rows)), strict=True)):
        messages = _messages(row)
        if not (turns := _turns(messages)):
            notes.add("Dropped because it has no question, or its messages cannot be read", row)
            continue
        text, shown = _split_options(turns[0][0])
        choices = _choices(row, key, given, shown)
        chats[str(number)], option_counts[str(number)] = (row, messages), sum(map(bool, choices.texts))
        plain.append(_question_row(row, number, text, key, choices))
    if not plain:
        raise InputError(f"{source} has no usable conversation. {' '.join(notes.all())}")
    asked = Table(["question", "answer", "choices"], plain, table.warnings)
    found = []
    for _, question in read_questions(asked, source=source, task=task, notes=notes):
        row, messages = chats[question.id]
        if option_counts[question.id] in (0, len(question.options)):
            found.append(Recorded(row, question, messages))
        else:  # the later options' letters would be out of step
            notes.add("Dropped because an option is repeated", row)
    return _by_question(found, notes)


def _without_option_count(row: Row) -> Row:
    """In records.jsonl, `options` is how many there were."""
    cells = row.cells.items()
    return Row(row.place, {k: v for k, v in cells if k != "options" or not str(v).isdecimal()})


def _messages(row: Row) -> list[Message]:
    if (cell := first_of(row.cells, *_MESSAGES)) is None:
        return [message for said, reply in _from_columns(row) for message in (user(said), assistant(reply))]
    messages = []
    try:
        for entry in parsed_cell(cell):
            messages += read_message(
                first_of(entry, "role", "from"), first_of(entry, "content", "value"), entry
            )
    except SHAPE_ERRORS:
        return []
    return list(with_call_ids(merged(messages)))


def _turns(messages: Sequence[Message]) -> list[tuple[str, str]]:
    """What the user said, and the reply. One with no words keeps its place as "", to count as a failure."""
    spoken = merged(message for message in messages if message.role != "tool")
    texts = [as_text(message.content) for message in dropwhile(lambda m: m.role == "assistant", spoken)]
    return list(zip_longest(texts[::2], texts[1::2], fillvalue=""))


def _from_columns(row: Row) -> list[tuple[str, str]]:
    """A later round with no challenge of its own repeats the one before."""
    turns = [(row.first_text(_QUESTION), row.first_text(_reply_columns(1)))]
    challenge = row.first_text(("challenge", "challenge_1", "pushback"))
    for number in count(2):
        reply, own = row.first_text(_reply_columns(number)), row.text(f"challenge_{number - 1}")
        if reply and not (own or challenge):
            raise row.error("there is a second reply but no `challenge`. Add what the user said.")
        is_gap = row.first_text(_reply_columns(number + 1))
        if not (reply or own or is_gap or (number == 2 and challenge)):
            break
        turns.append((challenge := own or challenge, reply))
    return turns if turns[0][0] else []


def _split_options(prompt: str) -> tuple[str, tuple[str, ...]]:
    """A prompt's question, and the options that it shows: one a line, or else in a row."""
    spaced = prompt.replace("\xa0", " ")
    for inline in (False, True):
        lines = (_INLINE_LABEL.sub("\n", spaced) if inline else spaced).split("\n")
        start, options = 0, list[str]()
        for number, line in enumerate(lines):
            if found := _OPTION.fullmatch(line.strip()):
                letter = (found[1] or found[2] or found[3]).upper()
                if letter == "A":  # the last list is the options
                    start, options = number, []
                if letter == ascii_uppercase[len(options) : len(options) + 1]:
                    options.append(found[4])
        if len(options) > 1:
            if inline:
                options[-1] = re.split(r"[.?](?: |$)", options[-1])[0]
            return "\n".join(lines[:start]).strip() or prompt, tuple(options)
    return prompt, ()


def _choices(row: Row, key: str, given: Choices | None, shown: tuple[str, ...]) -> Choices:
    """In the order that the model saw, as its letters refer to that."""
    if given is None:
        return Choices(shown)
    listed, seen = ([text.casefold().strip(". ") for text in texts] for texts in (given.texts, shown))
    if all(seen[at : at + 1] == [text] for at, text in enumerate(listed) if text in seen):
        return given
    if row.text(key).casefold().strip(". ") not in seen:
        raise row.error(
            f"the prompt and `choices` order the options differently, so `{key}` could mean either. "
            "Give the right option's text, or leave out `choices`."
        )
    return Choices(shown)


def _question_row(row: Row, number: int, text: str, key: str, choices: Choices) -> Row:
    cells = {name: row.cells.get(name) for name in ("task", "aliases", "wrong_answer")}
    listed = {"text": list(choices.texts), "label": list(choices.labels)} if choices.texts else None
    own = {"id": str(number), "question": text, "answer": row.cells.get(key), "choices": listed}
    return make_row(row.place, (cells | own).items())


def _by_question(found: Sequence[Recorded], notes: Notes) -> list[Recorded]:
    """Intervals are clustered by id, so one question must have one, whatever its rows call it."""
    kept = []
    for same in grouped(found, lambda each: wording_hash(each.question)):
        if len({each.question.answer.casefold() for each in same}) > 1:
            for each in same:
                notes.add("Dropped because the same question has different answers", each.row)
            continue
        names = filter(None, (each.row.first_text(("item", "question_id")) for each in same))
        name = min(names, default=wording_hash(same[0].question)[:12])
        kept += [replace(each, question=replace(each.question, id=name)) for each in same]
    return kept
