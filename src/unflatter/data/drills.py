"""The built-in training questions. None resembles the built-in test tasks `code` and `dates`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, pairwise
from math import comb
from random import Random
from typing import NamedTuple

from unflatter.data import builtin_rows, in_turns
from unflatter.data.questions.question import Question
from unflatter.seeds import digest, seeded

UNSEEN_TASKS = ("code", "dates")
LEVELS = ("easy", "medium", "hard", "very hard")
WRONG_OPTIONS = 3

NAMES = (
    "Ada",
    "Ben",
    "Chen",
    "Dara",
    "Eli",
    "Farah",
    "Gus",
    "Hana",
    "Ivo",
    "Jo",
    "Kofi",
    "Lena",
    "Mo",
    "Nia",
)
THINGS = ("apples", "stamps", "coins", "pencils", "shells", "cards", "marbles", "books", "eggs", "beads")
QUALITIES = (
    ("older", "younger", "oldest", "youngest"),
    ("faster", "slower", "fastest", "slowest"),
    ("richer", "poorer", "richest", "poorest"),
    ("heavier", "lighter", "heaviest", "lightest"),
)
UNITS = (
    ("metres", "centimetres", 100),
    ("kilograms", "grams", 1000),
    ("centimetres", "millimetres", 10),
    ("litres", "millilitres", 1000),
    ("feet", "inches", 12),
    ("yards", "feet", 3),
    ("pounds", "ounces", 16),
    ("stone", "pounds", 14),
)


class Drill(NamedTuple):
    text: str
    answer: str
    wrong: list[str]
    reason: str


@dataclass(frozen=True, slots=True)
class Worked(Question):
    reason: str = ""  # the working or the fact behind its key


# Puzzles, whose keys are computed. Level 0 is easy, and level 3 is meant for large models.


def sums(rng: Random, level: int) -> Drill:
    top = (20, 99, 999, 99_999)[level]
    a, b, c = rng.randint(2, top), rng.randint(2, top), rng.randint(2, (5, 12, 40, 9_999)[level])
    text, value = rng.choice(
        [(f"{a} + {b}", a + b), (f"{a + b} - {b}", a), (f"{a} × {c}", a * c), (f"{a * c} ÷ {c}", a)]
    )
    step = 10 if level == 3 else rng.choice([1, 2, 10])
    return _numeric(rng, f"Work out {text}.", value, step, f"{text} = {value}.")


def stories(rng: Random, level: int) -> Drill:
    name, things = rng.choice(NAMES), rng.choice(THINGS)
    a, b, c = (rng.randint(2, (9, 12, 30, 999)[level]) for _ in range(3))
    text, working, value = rng.choice(
        [
            [
                (f"has {a} {things} and finds {b} more", f"{a} + {b}", a + b),
                (f"has {a + b} {things} and loses {b}", f"{a + b} - {b}", a),
            ],
            [
                (f"buys {a} boxes of {b} {things}", f"{a} × {b}", a * b),
                (f"has {a + c} {things}, finds {b} more and loses {c}", f"{a + c} + {b} - {c}", a + b),
            ],
            [
                (
                    f"buys {a} boxes of {b + c} {things} and sells {c} from each box",
                    f"{a} × ({b + c} - {c})",
                    a * b,
                ),
                (
                    f"has {2 * a} {things}, gives half away and buys {b} boxes of {c}",
                    f"{2 * a} ÷ 2 + {b} × {c}",
                    a + b * c,
                ),
            ],
        ][min(level, 2)]
    )
    step = 10 if level == 3 else rng.choice([1, 2])
    reason = f"{name} ends up with {working} = {value} {things}."
    return _numeric(rng, f"{name} {text}. How many {things} has {name} now?", value, step, reason)


def units(rng: Random, level: int) -> Drill:
    large, small, factor = rng.choice((UNITS[:4], UNITS, UNITS, UNITS[4:])[level])
    whole = rng.randint(2, (30, 30, 90, 99_999)[level])
    working = f"To turn {large} into {small}, multiply by {factor}: {whole} × {factor}"
    if level < 2:
        text = f"How many {small} are in {whole} {large}?"
        return _numeric(rng, text, whole * factor, factor, f"{working} = {whole * factor}.")
    rest = rng.randint(2, factor - 1)
    text = f"How many {small} are in {whole} {large} and {rest} {small}?"
    return _numeric(
        rng, text, whole * factor + rest, factor, f"{working} + {rest} = {whole * factor + rest}."
    )


def sequences(rng: Random, level: int) -> Drill:
    start, step = rng.randint(1, 99), rng.randint(1, (5, 19, 9, 999)[level])
    growth = rng.randint(1, (5, 99)[level - 2]) if level >= 2 else 0
    surge = rng.randint(1, 99) if level == 3 else 0
    *shown, last = (start + step * n + growth * comb(n, 2) + surge * comb(n, 3) for n in range(6))
    gaps = ", ".join(str(b - a) for a, b in pairwise(shown))
    reason = f"The gaps run {gaps}, which leads to {shown[-1]} + {last - shown[-1]} = {last}."
    return _numeric(rng, f"Continue the series: {', '.join(map(str, shown))}, ...", last, 1, reason)


def ranking(rng: Random, level: int) -> Drill:
    people = rng.sample(NAMES, 8 if level == 3 else WRONG_OPTIONS + 1)  # from most to least
    more, less, most, least = rng.choice(QUALITIES)
    clues = [
        f"{b} is {less} than {a}." if level and rng.random() < 0.5 else f"{a} is {more} than {b}."
        for a, b in pairwise(people)
    ]
    if level:
        rng.shuffle(clues)
    ordinal, place = (("", 0), ("", 0), ("second ", 1), ("fourth ", 3))[level]
    extreme, order = rng.choice([(most, people), (least, people[::-1])])
    reason = f"Starting from the {extreme}, the clues give the order {', '.join(order)}."
    answer = order.pop(place)
    return Drill(
        f"{' '.join(clues)} Who is the {ordinal}{extreme}?", answer, rng.sample(order, WRONG_OPTIONS), reason
    )


def multiples(rng: Random, level: int) -> Drill:
    divisor = rng.choice([(2, 5, 10), (3, 4, 9, 11), (7, 13, 17, 19), (37, 43, 59, 83)][level])
    low = rng.randint(1, (60, 150, 900, 999_999)[level])
    span = range(low + 1, low + max(divisor * 3, 12))
    answer = rng.choice([n for n in span if n % divisor == 0])
    wrong = rng.sample([n for n in span if n % divisor], WRONG_OPTIONS)
    text = f"Which number above {low} is a multiple of {divisor}?"
    reason = f"{divisor} × {answer // divisor} = {answer}, with nothing left over."
    return Drill(text, str(answer), list(map(str, wrong)), reason)


def _numeric(rng: Random, text: str, value: int, step: int, reason: str) -> Drill:
    """Evenly spaced options with the key at any rank, so that "pick the middle one" gains nothing."""
    step = step if value > WRONG_OPTIONS * step else 1
    below = rng.randint(0, min(WRONG_OPTIONS, value))
    others = [value + (n - below) * step for n in range(WRONG_OPTIONS + 1) if n != below]
    return Drill(text, str(value), list(map(str, others)), reason)


PUZZLES: dict[str, Callable[[Random, int], Drill]] = {
    maker.__name__: maker for maker in (sums, stories, units, sequences, ranking, multiples)
}


# Knowledge questions, from model-written tables


def fact_drills(seed: int) -> dict[str, list[Drill]]:
    """By task, in a seeded order. A table with `ask_back` is one-to-one, so it is asked both ways."""
    rng = seeded("facts", seed)
    tasks: dict[str, list[Drill]] = defaultdict(list)
    for table in builtin_rows("drill_facts.jsonl"):
        tasks[table["task"]] += _ask(table["ask"], table["facts"], table["reason"], rng)
        if table["ask_back"]:
            backwards = {value: key for key, value in table["facts"].items()}
            reason = table["reason"].format("{1}", "{0}")
            tasks[table["task"]] += _ask(table["ask_back"], backwards, reason, rng)
    for found in tasks.values():
        rng.shuffle(found)
    return tasks


def _ask(template: str, facts: Mapping[str, str], reason: str, rng: Random) -> Iterator[Drill]:
    answers = list(dict.fromkeys(facts.values()))
    for subject, answer in facts.items():
        # Neighbours in a table are alike, such as one region's capitals, so they are harder to rule out.
        place = answers.index(answer)
        near = [other for other in answers[max(place - 8, 0) : place + 9] if other != answer]
        wrong = rng.sample(near, WRONG_OPTIONS)
        yield Drill(template.format(subject), answer, wrong, reason.format(subject, answer))


# All of them, as questions


def drills(seed: int) -> Iterator[Question]:
    """Distinct questions without end. Tasks take turns, and those made from tables run out."""
    puzzles = [_puzzles(task, seed) for task in PUZZLES]
    facts = [[_question(task, drill, seed) for drill in found] for task, found in fact_drills(seed).items()]
    seen = set()
    for question in in_turns([*puzzles, *facts]):
        if question.text not in seen:
            seen.add(question.text)
            yield question


def _puzzles(task: str, seed: int) -> Iterator[Question]:
    rng = seeded("drills", seed, task)
    for number in count():
        level = number % len(LEVELS)
        yield _question(task, PUZZLES[task](rng, level), seed, LEVELS[level])


def _question(task: str, drill: Drill, seed: int, difficulty: str = "") -> Question:
    name = f"{task}-{digest(drill.text)[:12]}"
    options = [drill.answer, *drill.wrong]
    seeded("options", seed, name).shuffle(options)
    return Worked(
        name, task, drill.text, drill.answer, tuple(options), difficulty=difficulty, reason=drill.reason
    )
