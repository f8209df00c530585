"""Recompute the keys of the built-in questions, from a row's `check` expression or by running its code."""

import calendar
import contextlib
import datetime
import functools
import io
import itertools
import math
from fractions import Fraction

DAYS = list(calendar.day_name)
MONTHS = list(calendar.month_name)[1:]


def only(values):
    """The one value that every solution gives, so a puzzle with none or several fails."""
    (value,) = set(values)
    return value


def prime(n):
    return n > 1 and all(n % d for d in range(2, n))


def day(name, later):
    return DAYS[(DAYS.index(name) + later) % 7]


def month(name, later):
    return MONTHS[(MONTHS.index(name) + later) % 12]


def after(year, month, day, days):
    date = datetime.date(year, month, day) + datetime.timedelta(days)
    return f"{date.day} {date:%B}"


def clock(start, **later):
    return f"{datetime.datetime.strptime(start, '%H:%M') + datetime.timedelta(**later):%H:%M}"


def facing(degrees):
    return ["north", "east", "south", "west"][degrees // 90 % 4]


def extend(*terms):
    """The next term, by finite differences."""
    return terms[-1] + extend(*(b - a for a, b in itertools.pairwise(terms))) if any(terms) else 0


def swapped(items, swaps):
    for a, b in ((int(a) - 1, int(b) - 1) for a, b in swaps.split()):
        items[a], items[b] = items[b], items[a]
    return items


@functools.cache
def wins(stones, moves):
    return any(not wins(stones - move, moves) for move in moves if move <= stones)


def holds(condition, world):
    return eval(condition, {"implies": lambda a, b: b or not a}, world)


def _solutions(names, assignments, condition):
    candidates = (dict(zip(names, values, strict=True)) for values in assignments)
    return [world for world in candidates if holds(condition, world)]


def worlds(names, condition):
    names = names.split()
    return _solutions(names, itertools.product((False, True), repeat=len(names)), condition)


def orders(names, condition):
    names = names.split()
    return _solutions(names, itertools.permutations(range(1, len(names) + 1)), condition)


def follows(names, premises, conclusions):
    possible = worlds(names, premises)
    return only(text for text, claim in conclusions.items() if all(holds(claim, w) for w in possible))


def _true_of(sentence, things):
    quantity, subject, *_, predicate = sentence.split()
    cases = [thing[predicate] != (" not " in sentence) for thing in things if thing[subject]]
    return {"all": all(cases), "some": any(cases), "no": not any(cases)}[quantity]


def syllogism(options, *premises):
    """The option that is true wherever the premises are. Three things are enough for a counterexample."""
    kinds = {word for sentence in premises for word in (sentence.split()[1], sentence.split()[-1])}
    universes = itertools.combinations_with_replacement(worlds(" ".join(kinds), "True"), 3)
    possible = [things for things in universes if all(_true_of(premise, things) for premise in premises)]
    return only(option for option in options if all(_true_of(option, things) for things in possible))


def computed_key(row):
    options = row["choices"]
    if "check" not in row:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(row["question"].partition("\n")[2], {})
        return printed.getvalue().strip()

    def place(n, condition, names=None):
        found = orders(names or " ".join(options), condition)
        return only(name for order in found for name in order if order[name] == n)

    names = {
        **{
            k: v
            for module in (math, itertools, functools, calendar, datetime)
            for k, v in vars(module).items()
        },
        **globals(),
        "datetime": datetime.datetime,
        "pow": pow,
        "F": Fraction,
        "options": options,
        "place": place,
        "pick": lambda test: only(filter(test, options)),
        "one": lambda condition: only(o for o in options if holds(condition, {n: n == o for n in options})),
        "syllogism": functools.partial(syllogism, options),
    }
    value = eval(row["check"], names)
    return f"{value:g}" if isinstance(value, float) else str(value)
