"""Turning conversations into tokens and back, so that text in a message is only ever text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jinja2 import TemplateError

from unflatter.chat import Message
from unflatter.models.reasoning import split_reasoning
from unflatter.models.replies import fold_system

FOLDED = "The model's chat template has no system role, so system text was put into the first user turn."

_SEAM = "\ufdd0\ufdd1\ufdd2"  # Unicode reserves these for a program's internal use
_MARKUP = re.compile(r"<.+>|\[.+\]")
_LAST_TAG = re.compile(r"[<\[]\w+[>\]]\s*\Z")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    text: str  # as `Prompter.encode` takes it
    warnings: tuple[str, ...] = ()

    @property
    def open_reasoning(self) -> str:
        """The tag with which the template itself opened a reasoning block, if it did."""
        tag = _LAST_TAG.search(self.text[-32:])
        return tag[0] if tag and split_reasoning(tag[0])[2] else ""


class Prompter:
    """Wraps a transformers tokenizer. `escape` and `encode` serve one with no chat template too."""

    def __init__(self, tokenizer: Any, template_arguments: Mapping[str, Any] | None = None) -> None:
        self._tokenizer = tokenizer
        self._arguments = dict(template_arguments or {})
        added = tokenizer.added_tokens_decoder
        controls = [t.content for t in added.values() if t.special or _MARKUP.fullmatch(t.content)]
        starts = [f"{re.escape(text[0])}(?={re.escape(text[1:])})" for text in controls if len(text) > 1]
        self._control_start = re.compile("|".join(starts) or "(?!)")
        # Reasoning tags stay in decoded text, or reasoning could not be told from the answer.
        self._hidden = {i for i, t in added.items() if t.special and split_reasoning(t.content)[0]}

    def escape(self, text: str) -> str:
        """`text` with a seam inside everything that spells a control token."""
        return self._control_start.sub(rf"\g<0>{_SEAM}", _SURROGATE.sub("\ufffd", text))

    def encode(self, text: str) -> list[int]:
        """Tokens, with none added. No token spans a seam."""
        pieces = self._tokenizer(text.split(_SEAM), add_special_tokens=False, verbose=False)["input_ids"]
        return [token for piece in pieces for token in piece]

    def decode(self, tokens: Sequence[int]) -> str:
        shown = [token for token in tokens if token not in self._hidden]
        return str(self._tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    def prompt(self, messages: Sequence[Message], *, add_generation_prompt: bool = True) -> Prompt:
        """Raises jinja2's TemplateError if the template rejects the conversation."""
        safe = [replace(message, content=self.escape(message.content)) for message in messages]
        fold = not self._shows_system_text(safe)
        text = self._render(fold_system(safe) if fold else safe, add_generation_prompt)
        return Prompt(self.encode(text), text, (FOLDED,) if fold else ())

    def continuation(self, prompt: Prompt, text: str) -> list[int]:
        """The tokens of `text` as the start of a reply. Some tokenizers spell it otherwise on its own."""
        return self.encode_after(prompt, self.escape(text))

    def encode_after(self, prompt: Prompt, text: str) -> list[int]:
        """Like `continuation`, for text whose control tokens are meant."""
        joined = self.encode(prompt.text + text)
        size = len(prompt.tokens)
        return joined[size:] if joined[:size] == prompt.tokens else self.encode(text)

    def _render(self, messages: Sequence[Message], add_generation_prompt: bool) -> str:
        options = self._arguments | {"tokenize": False, "add_generation_prompt": add_generation_prompt}
        return str(self._tokenizer.apply_chat_template([m.as_dict() for m in messages], **options))

    def _shows_system_text(self, messages: Sequence[Message]) -> bool:
        # Some templates refuse a system message; others drop it without a word.
        marks = {i: f"{_SEAM}{i}{_SEAM}" for i, message in enumerate(messages) if message.role == "system"}
        if not marks:
            return True
        try:
            text = self._render([Message(m.role, marks.get(i, "-")) for i, m in enumerate(messages)], False)
        except TemplateError:
            return False
        return all(mark in text for mark in marks.values())
