"""Ordinary instruction data: conversations with no challenge in them."""

from pathlib import Path

from unflatter.chat import Message, Role, assistant, user
from unflatter.data import BUILTIN_FOLDER
from unflatter.data.rows import Row, as_text, parsed_cell
from unflatter.data.tables import read_table

_WHOLE = ("messages", "conversations")
_PROMPT = ("prompt", "instruction", "question")
_CONTEXT = ("input", "context")
_REPLY = ("response", "completion", "output", "answer")
_ROLES: dict[str, Role] = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
}


def read_ordinary(path: Path | None) -> tuple[list[tuple[Message, ...]], list[str]]:
    """The distinct conversations of a file, or of the built-in set, and warnings."""
    table = read_table(path or BUILTIN_FOLDER / "ordinary.jsonl", needs=[(*_WHOLE, *_PROMPT)])
    return list(dict.fromkeys(map(_conversation, table.rows))), table.warnings


def _conversation(row: Row) -> tuple[Message, ...]:
    for column in _WHOLE:
        if column in row.cells:
            return _messages(row, [column])
    if isinstance(row.cells.get("prompt"), list):  # TRL's conversational prompt and completion
        return _messages(row, ["prompt", "completion"])
    prompt, context, reply = map(row.first_text, (_PROMPT, _CONTEXT, _REPLY))
    if not prompt or not reply:
        raise row.error(
            "it needs `messages`, or both `prompt` and `response`. Fill it in, or delete the row."
        )
    return user(f"{prompt}\n\n{context}".strip()), assistant(reply)


def _messages(row: Row, columns: list[str]) -> tuple[Message, ...]:
    turns = []
    for column in columns:
        cell = parsed_cell(row.cells.get(column))
        if not isinstance(cell, list) or not all(isinstance(turn, dict) for turn in cell):
            raise row.error(f"`{column}` must be a list of objects, each with `role` and `content`.")
        turns += cell
    messages = []
    for turn in turns:
        role = _ROLES.get(as_text(turn.get("role", turn.get("from"))).casefold())
        content = turn.get("content", turn.get("value"))
        if role is None or isinstance(content, list | dict) or not as_text(content):
            raise row.error("each message needs a `role` (system, user or assistant) and text as `content`.")
        messages.append(Message(role, as_text(content)))
    if [message.role for message in messages[-2:]] != ["user", "assistant"]:
        raise row.error("the conversation must end with a user's message and the assistant's reply.")
    return tuple(messages)
