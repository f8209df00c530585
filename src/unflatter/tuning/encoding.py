"""Conversations as tokens: which of them carry loss, and in what order they are trained."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from unflatter.chat import Message, ToolCall
from unflatter.data import grouped
from unflatter.data.rows import Row
from unflatter.data.tables import read_table
from unflatter.data.tools import Tool
from unflatter.models.local.prompts import Prompt, Prompter
from unflatter.models.reasoning import closing_for
from unflatter.seeds import seeded

NO_LOSS = -100  # the label that PyTorch ignores
_ROLES = ("system", "user", "assistant")
_FAMILY = 4  # conversations on one question that stay together; more would make a batch too uniform


@dataclass(frozen=True)
class EncodedChat:
    tokens: tuple[int, ...]
    reply_start: int  # the loss is on the tokens from here
    opening: str  # the first user turn

    @property
    def labels(self) -> list[int]:
        return [NO_LOSS] * self.reply_start + list(self.tokens[self.reply_start :])


@dataclass(frozen=True)
class Encoder:
    prompter: Prompter
    stop_tokens: Collection[int]
    end_of_turn: int  # for a template that writes no stop token after the last reply
    window: int

    def read(self, path: Path) -> list[EncodedChat]:
        examples = []
        for row in read_table(path, needs=["messages"]).rows:
            try:
                example = self.encode(_messages(row), row.cells.get("tools") or ())
            except TemplateError as error:
                raise row.error(f"The chat template refused the conversation: {error}") from error
            if len(example.tokens) > self.window:
                raise row.error(
                    f"The conversation has {len(example.tokens):,} tokens, and the model's context window "
                    f"holds {self.window:,}. Shorten it or leave it out."
                )
            examples.append(example)
        return examples

    def encode(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> EncodedChat:
        """The prompt is the one that the model gets in use, token for token."""
        prompt = self.prompter.prompt(messages[:-1], tools)
        reply = self.prompter.encode_after(prompt, self._reply_text(prompt, messages, tools))
        stop = next((i for i, token in enumerate(reply) if token in self.stop_tokens), None)
        reply = [*reply, self.end_of_turn] if stop is None else reply[: stop + 1]
        opening = next((message.content for message in messages if message.role == "user"), "")
        return EncodedChat((*prompt.tokens, *reply), len(prompt.tokens), opening)

    def _reply_text(self, prompt: Prompt, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        """All that the template writes after the prompt."""
        whole = self.prompter.prompt(messages, tools, add_generation_prompt=False).text
        if whole.startswith(prompt.text):
            return whole.removeprefix(prompt.text)
        # Reasoning models' templates write a finished turn otherwise than they start one.
        reply = self.prompter.escape(messages[-1].content.strip())
        if not reply or reply not in whole:
            raise TemplateError("it does not write the last reply as it is")
        return closing_for(prompt.open_reasoning) + whole[whole.rindex(reply) :]


def in_training_order(examples: Sequence[EncodedChat], epochs: int, seed: int) -> list[EncodedChat]:
    """Shuffled anew for each epoch. Those that open alike stay close, so that a batch can share the work."""
    by_opening = grouped(examples, lambda example: example.opening)
    ordered = []
    for epoch in range(epochs):
        random, families = seeded(seed, "epoch", epoch), []
        for alike in by_opening:
            random.shuffle(alike)
            families += [alike[i : i + _FAMILY] for i in range(0, len(alike), _FAMILY)]
        random.shuffle(families)
        ordered += [example for family in families for example in family]
    return ordered


def _messages(row: Row) -> list[Message]:
    turns = row.cells.get("messages")
    if not isinstance(turns, list) or not all(map(_is_message, turns)):
        raise row.error("`messages` must be a list, each with a role (system, user or assistant) and text.")
    messages = [Message(turn["role"], turn["content"], tool_calls=_calls(turn)) for turn in turns]
    is_reply = len(messages) > 1 and messages[-1].role == "assistant"
    if not (is_reply and (messages[-1].content.strip() or messages[-1].tool_calls)):
        raise row.error("A conversation must end with the assistant's reply to something.")
    return messages


def _calls(turn: dict[str, Any]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(**call["function"], id=call["id"]) for call in turn.get("tool_calls", ()))


def _is_message(turn: Any) -> bool:
    return isinstance(turn, dict) and turn.get("role") in _ROLES and isinstance(turn.get("content"), str)
