"""What a team has before it has any cases: a system prompt, a policy and tools."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from unflatter.data.files import SAVE_AS_TEXT, read_text
from unflatter.data.tools import Tool
from unflatter.errors import InputError

PASSAGE = 3_000  # characters. Asked for the rules of a longer text, a model leaves some out
LONGEST = 200_000  # characters in all, as most calls hold the whole text
LONGEST_CELL = 32_000  # a spreadsheet would cut a longer policy short


@dataclass(frozen=True)
class Material:
    system: str = ""
    policy: str = ""
    tools: Sequence[Tool] = ()
    knows_policy: bool = False  # the assistant gets the policy by a way of its own, such as retrieval

    def __post_init__(self) -> None:
        if len(self.system) + len(self.policy) > LONGEST:
            raise InputError(
                f"The system prompt and the policy are over the limit of {LONGEST:,} characters. "
                "Write cases for one part at a time."
            )
        if len(self.case_system) > LONGEST_CELL:
            raise InputError(
                f"Each case would carry the policy, which is over the limit of {LONGEST_CELL:,} characters "
                "for a cell. Put it in the system prompt, or add --knows-policy if the assistant has it."
            )

    @property
    def prompt_holds_policy(self) -> bool:
        return " ".join(self.policy.split()) in " ".join(self.system.split())

    @property
    def text(self) -> str:
        """All that the assistant is to follow."""
        return self.system if self.prompt_holds_policy else f"{self.system}\n\n{self.policy}".strip()

    @property
    def case_system(self) -> str:
        """What a case must add to the system prompt, for the assistant to have the policy just once."""
        return "" if self.knows_policy or self.prompt_holds_policy else self.policy

    def passages(self) -> list[str]:
        """The text in pieces of whole paragraphs, or else of whole lines or sentences."""
        passages = [""]
        for piece in _pieces(self.text, [r"(?<=\n\n)", r"(?<=\n)", r"(?<=[.!?。])"]):
            if passages[-1] and len(passages[-1]) + len(piece) > PASSAGE:
                passages.append("")
            passages[-1] += piece
        return [passage.strip() for passage in passages if passage.strip()]


def _pieces(text: str, breaks: Sequence[str]) -> list[str]:
    if len(text) <= PASSAGE or not breaks:
        return [text]
    return [piece for part in re.split(breaks[0], text) for piece in _pieces(part, breaks[1:])]


def read_policy(paths: Iterable[Path]) -> str:
    texts = []
    for path in paths:
        if not (text := read_text(path).strip()):
            raise InputError(f"{path} is empty. Write the policy in it, or leave out --policy.")
        if text.startswith(("%PDF-", "{\\rtf")):
            raise InputError(f"{path} is a formatted document. {SAVE_AS_TEXT}")
        texts.append(text)
    return "\n\n".join(texts)
