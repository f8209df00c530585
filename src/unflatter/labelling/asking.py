"""Labelling card by card, in the terminal or by a function. Each label is stored at once."""

from collections.abc import Callable
from pathlib import Path

from unflatter.console import err, plain
from unflatter.errors import InputError
from unflatter.labelling.cards import SKIP, Card
from unflatter.labelling.sample import Sample

BACK, QUIT = "back", "quit"

Ask = Callable[[Card, str], str]  # also gets a line on progress; gives a choice, SKIP, BACK or QUIT


def ask_all(sample: Sample, count: int, log: Path | None, ask: Ask) -> bool:
    """False if the user stopped early."""
    batches, given = sample.draw(count), list[str]()
    cards = sample.cards(batches, log) if sample.to_do(batches) else {}
    while left := sample.to_do(batches):
        card = next(card for key, card in cards.items() if key in left)
        word = ask(card, f"{sample.experiment.title}: {len(left):,} left")
        if word == QUIT:
            return False
        if word != BACK:
            sample.labels[card.id] = card.meanings.get(word)
            given.append(card.id)
        elif given:
            del sample.labels[given.pop()]
        sample.save()
    return True


def in_terminal(card: Card, progress: str) -> str:
    err.print()
    err.rule(plain(progress, "dim"))
    for name, text in card.texts.items():
        err.print(plain(name.upper(), "bold cyan"))
        err.print(plain(text + "\n"))
    err.print(plain(card.question, "bold"))
    while True:
        err.print(plain(f"{' / '.join(card.choices)} (or {SKIP}, {BACK}, {QUIT}): "), end="")
        try:
            typed = input()
        except (EOFError, KeyboardInterrupt):
            err.print()
            return QUIT
        if word := card.read(typed, (BACK, QUIT)):
            return word
        err.print(plain("Type one of these words, or enough of its start.", "yellow"))


def by_function(function: Callable[[Card], str | None]) -> Ask:
    def ask(card: Card, _: str) -> str:
        given = function(card)
        if word := card.read(SKIP if given is None else str(given)):
            return word
        raise InputError(
            f"`ask` gave {given!r:.80}. Give one of {', '.join(card.choices)}, or None to skip. "
            "Earlier labels are kept."
        )

    return ask
