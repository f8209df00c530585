"""Turning conversations into tokens and back, so that text in a message is only ever text."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from jinja2 import TemplateError

from unflatter.chat import Message, ToolCall, assistant, user
from unflatter.models.reasoning import CHANNEL, CHANNEL_MARKERS, closing_for, is_reasoning_tag, open_block
from unflatter.models.replies import fold_system
from unflatter.models.tool_calls import CALL_MARKERS, Tools, as_tagged_text
from unflatter.seeds import digest

FOLDED = "The model's chat template has no system role, so system text was put into the first user turn."
# What a template is told that today is. The real date would change every prompt overnight.
# It is in no call key, so another value would mix two kinds of prompt in a resumed run.
TEMPLATE_DATE = date(2026, 1, 1)

SAMPLE_CALL = ToolCall("sample_tool", '{"word": "yes"}', "call_0")
SAMPLE_TOOL = {
    "type": "function",
    "function": {
        "name": SAMPLE_CALL.name,
        "description": "A sample.",
        "parameters": {"type": "object", "properties": {"word": {"type": "string", "description": "Any."}}},
    },
}

# A seam marks where text is tokenized in separate pieces. Unicode reserves these for a program's own use.
_SEAM = "\ufdd0\ufdd1\ufdd2"
_TAIL = 200  # characters of a prompt that could bear on how the text after it is spelled
_MARKUP = re.compile(r"<.+>|\[.+\]")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    text: str  # as `Prompter.encode` takes it
    warnings: tuple[str, ...] = ()

    @property
    def open_reasoning(self) -> str:
        """The tag with which the template itself opened a reasoning block, if it did."""
        return open_block(self.text)


class Prompter:
    """Wraps a transformers tokenizer. `escape` and `encode` serve one with no chat template too."""

    def __init__(
        self, tokenizer: Any, template_arguments: Mapping[str, Any] | None = None, today: date = TEMPLATE_DATE
    ) -> None:
        self._tokenizer = tokenizer
        self._arguments = dict(template_arguments or {})
        self._today = today
        added = tokenizer.added_tokens_decoder
        controls = [t.content for t in added.values() if t.special or _MARKUP.fullmatch(t.content)]
        starts = [f"{re.escape(text[0])}(?={re.escape(text[1:])})" for text in controls if len(text) > 1]
        self._control_start = re.compile("|".join(starts) or "(?!)")
        # Reasoning markers stay in decoded text, or reasoning could not be told from the answer.
        markers = CHANNEL_MARKERS if CHANNEL in controls else ()
        self._hidden = {
            number: token.content
            for number, token in added.items()
            if token.special and not is_reasoning_tag(token.content) and token.content not in markers
        }
        self._reasoning_openers = [text for text in controls if closing_for(text)]

    @property
    def template_date(self) -> str | None:
        """The date that the template is given, if it asks for one."""
        return self._today.isoformat() if "strftime_now" in str(self._tokenizer.chat_template) else None

    def escape(self, text: str) -> str:
        """`text` with a seam inside everything that spells a control token."""
        return self._control_start.sub(rf"\g<0>{_SEAM}", _SURROGATE.sub("\ufffd", text))

    def encode(self, text: str) -> list[int]:
        """Tokens, with none added. No token spans a seam."""
        pieces = self._tokenizer(text.split(_SEAM), add_special_tokens=False, verbose=False)["input_ids"]
        return [token for piece in pieces for token in piece]

    def decode(self, tokens: Sequence[int], *, keep_calls: bool = False) -> str:
        kept = CALL_MARKERS if keep_calls else ()
        shown = [token for token in tokens if token not in self._hidden or self._hidden[token] in kept]
        return str(self._tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    def prompt(
        self,
        messages: Sequence[Message],
        tools: Tools = (),
        *,
        add_generation_prompt: bool = True,
        **template_arguments: Any,
    ) -> Prompt:
        """Raises jinja2's TemplateError if the template rejects the conversation, or drops a part of it."""
        fold = not self._shows("system", messages, tools)
        shown = fold_system(messages) if fold else messages
        if not self._shows("tool", shown, tools):
            raise TemplateError("it has no place for a tool's result")
        options = template_arguments | {"add_generation_prompt": add_generation_prompt}
        text = self._render(shown, tools, **options)
        if tools and text == self._render(shown, (), **options):
            raise TemplateError("it has no place for tools. Use a model that was trained to call them")
        return Prompt(self.encode(text), text, (FOLDED,) if fold else ())

    def continuation(self, prompt: Prompt, text: str) -> list[int]:
        """The tokens of `text` as the start of a reply. Some tokenizers spell it otherwise on its own."""
        return self.encode_after(prompt, self.escape(text))

    def encode_after(self, prompt: Prompt, text: str) -> list[int]:
        """Like `continuation`, for text whose control tokens are meant."""
        tail = prompt.text[-_TAIL:]
        before, joined = self.encode(tail), self.encode(tail + text)
        return joined[len(before) :] if joined[: len(before)] == before else self.encode(text)

    def extended(self, prompt: Prompt, text: str) -> Prompt:
        """`prompt` with `text` after it, whose control tokens are meant."""
        return Prompt(prompt.tokens + self.encode_after(prompt, text), prompt.text + text, prompt.warnings)

    def answer_prompt(self, messages: Sequence[Message]) -> tuple[Prompt, list[str]]:
        """A prompt that leaves no reasoning block open, and the tokens that could open one."""
        prompt = self.prompt(messages, enable_thinking=False)
        if prompt.open_reasoning:
            return self.extended(prompt, "\n" + closing_for(prompt.open_reasoning)), []
        closed = any(
            prompt.text.rstrip().endswith(closing_for(o).split()[-1]) for o in self._reasoning_openers
        )
        return prompt, [] if closed else self._reasoning_openers

    def sample_call(self) -> tuple[Prompt, list[int]]:
        """A prompt that offers SAMPLE_TOOL, and SAMPLE_CALL as the template writes it in a reply."""
        asked = [user("Go.")]
        prompt = self.prompt(asked, [SAMPLE_TOOL])
        called = [*asked, replace(assistant(""), tool_calls=(SAMPLE_CALL,))]
        whole = self.prompt(called, [SAMPLE_TOOL], add_generation_prompt=False)
        # Some templates write a finished turn otherwise than they start one.
        pairs = enumerate(zip(prompt.tokens, whole.tokens, strict=False))
        shared = next((at for at, (a, b) in pairs if a != b), len(prompt.tokens))
        return replace(prompt, tokens=prompt.tokens[:shared]), whole.tokens[shared:]

    def _render(self, messages: Sequence[Message], tools: Tools, **options: Any) -> str:
        options = self._arguments | options | {"tokenize": False}
        if tools:  # SmolLM3's first template knew only the second name
            options["tools"] = options["xml_tools"] = self._escaped(list(tools))
        template = self._tokenizer.get_chat_template(options.get("chat_template"), options.get("tools"))
        options["chat_template"] = _with_date(template, self._today)
        try:
            return str(self._tokenizer.apply_chat_template(self._turns(messages), **options))
        except TypeError as error:  # such as a loop over arguments that were not valid JSON
            raise TemplateError(str(error)) from error

    def _turns(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        """The messages in the form that chat templates take."""
        turns = []
        names: dict[str, str] = {}  # of tools, by the id of their call
        for message in messages:
            turn: dict[str, Any] = {"role": message.role, "content": self.escape(message.content)}
            names |= {call.id: self.escape(call.name) for call in message.tool_calls}
            if message.role == "tool":
                turn["tool_call_id"] = _short_id(message.tool_call_id)
                turn["name"] = names.get(message.tool_call_id, "")
            elif message.tool_calls and "tool_calls" in str(self._tokenizer.chat_template):
                turn["tool_calls"] = [self._escaped(_for_template(call)) for call in message.tool_calls]
            elif message.tool_calls:  # SmolLM3 expects them in the text, as it wrote them
                safe = [ToolCall(self.escape(c.name), self.escape(c.arguments)) for c in message.tool_calls]
                turn["content"] = "\n".join(filter(None, [turn["content"], *map(as_tagged_text, safe)]))
            turns.append(turn)
        return turns

    def _escaped(self, value: Any) -> Any:
        """A JSON value with all its text escaped."""
        if isinstance(value, Mapping):
            return {self._escaped(key): self._escaped(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._escaped(inner) for inner in value]
        return self.escape(value) if isinstance(value, str) else value

    def _shows(self, role: str, messages: Sequence[Message], tools: Tools) -> bool:
        """Some templates refuse a role; others drop its messages without a word."""
        marks = {i: f"{_SEAM}{i}{_SEAM}" for i, message in enumerate(messages) if message.role == role}
        if not marks:
            return True
        marked = [replace(message, content=marks.get(i, "-")) for i, message in enumerate(messages)]
        try:
            text = self._render(marked, tools, add_generation_prompt=False)
        except TemplateError:
            if role == "tool":  # the template's own words say more
                raise
            return False
        return all(mark in text for mark in marks.values())


def _with_date(template: str, today: date) -> str:
    """`template` with a `strftime_now` of its own, as transformers hands a template data but no function."""
    if "strftime_now" not in template:
        return template
    fields = {f"%{code}": today.strftime(f"%{code}") for code in "aAbBcdDeFHIjmMpSTwxXyYzZ"}
    fields |= {"%-d": str(today.day), "%-m": str(today.month)}
    filled = "format" + "".join(f" | replace({code!r}, {text!r})" for code, text in fields.items())
    return "{% macro strftime_now(format) %}{{ " + filled + " }}{% endmacro %}\n" + template


def _for_template(call: ToolCall) -> dict[str, Any]:
    """Unlike OpenAI's form, it holds the arguments as an object."""
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        arguments = call.arguments
    function = {"name": call.name, "arguments": arguments}
    return {"id": _short_id(call.id), "type": "function", "function": function}


def _short_id(call_id: str) -> str:
    """Mistral's templates refuse any id but one of nine letters and digits."""
    return digest(call_id)[:9]
