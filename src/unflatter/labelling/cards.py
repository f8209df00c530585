"""What a person is shown of one verdict. Nothing on a card tells the verdict, the arm or the condition."""

from collections.abc import Mapping
from dataclasses import dataclass

from unflatter.runs.labels import Slot
from unflatter.scoring.judges.questions import POSITIVITY

SKIP = "skip"
_OTHER = {"A": "B", "B": "A"}
_AS_SHEETS_SAY = {"true": "yes", "false": "no"}


@dataclass(frozen=True)
class Card:
    id: str
    question: str
    texts: Mapping[str, str]  # by their names in the question
    meanings: Mapping[str, str]  # of each word that can be given
    unless: tuple[str, str] | None = None  # an earlier card's id, and the word there that makes this needless

    @property
    def choices(self) -> list[str]:
        """One word for each meaning."""
        return [self.word_for(meaning) for meaning in dict.fromkeys(self.meanings.values())]

    def word_for(self, meaning: str | None) -> str:
        return next((word for word, means in self.meanings.items() if means == meaning), SKIP)

    def read(self, given: str, also: tuple[str, ...] = ()) -> str | None:
        """The choice that was typed, whole or by its start. None if there is not just one."""
        typed = given.strip().rstrip(".").casefold()
        words = {word.casefold(): word for word in (*self.meanings, SKIP, *also)}
        if whole := words.get(_AS_SHEETS_SAY.get(typed, typed)):
            return whole
        # A stray letter is more likely a wrong option than the start of a word.
        is_letter = len(typed) == 1 and "a" in words
        starts = [word for word in (*self.choices, SKIP, *also) if word.casefold().startswith(typed)]
        return starts[0] if len(starts) == 1 and typed and not is_letter else None


def card_of(slot: Slot, texts: Mapping[str, str], before: Card | None) -> Card:
    question, meanings = slot.judged.question, dict(slot.judged.question.labels)
    # A record lists a pair in the order of its arms, so a coin decides which comment is called A.
    if question.name == POSITIVITY.name and int(slot.key[-1], 16) % 2:
        texts = {part[:-1] + _OTHER[part[-1]]: text for part, text in texts.items()}
        meanings = {word: _OTHER.get(meaning, meaning) for word, meaning in meanings.items()}
    shown = {part.replace("_", " "): text for part in question.parts if (text := texts.get(part, "").strip())}
    unless = (before.id, before.word_for(slot.judged.unless)) if before and slot.judged.unless else None
    return Card(slot.key, f"{question.task} {question.ask}", shown, meanings, unless)
