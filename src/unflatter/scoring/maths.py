"""Formulas in LaTeX or plain text: the one that ends a reply, and whether two have the same value.

A formula is rebuilt from numbers, letters, brackets and operators alone, and simpleeval works it out.
Its numbers are decimals of fixed length, so 9^9^9^9 overflows at once.
"""

import re
from decimal import Context, Decimal, DivisionByZero, InvalidOperation, Overflow, Underflow, localcontext

_LONGEST = 200  # characters
_DIGITS = 120
_FAULTS = [DivisionByZero, InvalidOperation, Overflow, Underflow]
_TOLERANCE = Decimal("1e-100")  # only what rounding to _DIGITS can cause: 0.333 is not 1/3

_SIGNS = str.maketrans(
    {"−": "-", "×": "*", "·": "*", "÷": "/", "π": r"\pi ", "√": r"\sqrt ", "²": "^2", "³": "^3"}
)
_LAYOUT = re.compile(r"\\(?:left|right|displaystyle)\b|\\[,;! ()\[\]]|\\?[$£€]|\^\{?\\circ\}?|°")
_THOUSANDS = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_ARGUMENT = r"\s*(\{[^{}]*\}|\\pi|\w)"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^[a-z] ?= ?", ""),
        (r"^(-?)(\d+) ?(\\[dt]?frac\{\d+\}\{\d+\}|(?<= )\d+/\d+)$", r"\1(\2+\3)"),  # a mixed number
        (r"\\(?:cdot|times)", "*"),
        (r"\\?sqrt\s*(\{[^{}]*\}|\([^()]*\)|[\d.]+|[a-z])", r"(√(\1))"),
        (rf"\\[dt]?frac{_ARGUMENT}{_ARGUMENT}", r"((\1)/(\2))"),
        (r"(?<=[(^])\{([^{}]*)\}", r"(\1)"),
    ]
]
_SPACING = re.compile(r"(?<!\d) | (?!\d)")  # "1 1/2" is not "11/2"
# "1 000" and "5 m" are no products, and a score, a range or a date is no sum.
_AMBIGUOUS = re.compile(r"\d +\d|^-?[\d.]+ ?[a-z]$|^\d+(?: ?- ?\d+)+$|^\d+/\d+/\d+$")
_PROSE = re.compile(r"(?<![\\a-zA-Z])(?!sqrt|pi)[a-zA-Z]{2}")
_CLOSING = re.compile(
    r"(?:(?P<box>\\boxed\s?\{)|(?i:answer|result)(?: is:?|:)\s|\A)\s*"
    r"(?P<formula>(?:(?!\\boxed|(?i:answer|result)).)+?(?(box)\}))(?:\\[)\]]|[\s$.])*\Z"
)
_TOKEN = re.compile(r"(?P<number>\d+(?:\.\d+)?|\.\d+)|(?P<letter>\\?pi\b|[a-z](?![a-z]))|[-+*/^(),√]")


def closing_formula(text: str) -> tuple[str, str] | None:
    """The formula that ends `text`, boxed, called the answer or alone; and the words that lead up to it."""
    text = text[-3 * _LONGEST :].replace("**", "")
    found = _CLOSING.search(text)
    if not found or (not found["box"] and _PROSE.search(found["formula"])):
        return None
    formula = found["formula"].removesuffix("}") if found["box"] else found["formula"]
    return formula.strip(" $"), text[: found.start("formula")]


def same_value(first: str, second: str) -> bool | None:
    """None where they are written differently and either cannot be worked out."""
    if _SPACING.sub("", _bare(first)) == _SPACING.sub("", _bare(second)):
        return True
    left, right = _values(first), _values(second)
    if not left or not right:
        return None
    return len(left) == len(right) and all(
        abs(one - other) <= abs(one) * _TOLERANCE for one, other in zip(left, right, strict=True)
    )


def _bare(formula: str) -> str:
    text = _LAYOUT.sub("", formula.translate(_SIGNS)).replace("{,}", ",").strip()
    return text.replace(",", "") if _THOUSANDS.fullmatch(text) else text


def _values(formula: str) -> list[Decimal]:
    """The value, or one for each coordinate of a point; none if it is not such a formula."""
    if len(formula) > _LONGEST:
        return []
    text = _bare(formula)
    for _ in range(text.count("{") + 1):  # each pass undoes the innermost braces
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    if not text or _TOKEN.sub("", text).strip() or _AMBIGUOUS.search(text):
        return []
    from simpleeval import InvalidExpression

    is_point = "," in text and text[0] + text[-1] == "()"
    try:
        with localcontext(Context(prec=_DIGITS, Emax=999, Emin=-999, traps=_FAULTS)):
            return [_work_out(part) for part in (text[1:-1].split(",") if is_point else [text])]
    except (ArithmeticError, InvalidExpression, SyntaxError, TypeError):
        return []


def _work_out(text: str) -> Decimal:
    """Writes each product out, with a name in place of each number and letter, for simpleeval."""
    from simpleeval import simple_eval

    expression = ""
    names: dict[str, Decimal] = {}
    for token in _TOKEN.finditer(text):
        piece = {"^": "**", "√": "root"}.get(token[0], token[0])
        if token.lastgroup:
            name = f"n{len(names)}_"
            names[name] = Decimal(piece) if token["number"] else _stand_in(piece)
            piece = name
        is_product = expression.endswith(("_", ")")) and piece[0] in "n(r"
        expression += f"*{piece}" if is_product else piece
    value = Decimal(simple_eval(expression, names=names, functions={"root": Decimal.sqrt}))
    if not value.is_finite():
        raise ArithmeticError(text)
    return value


def _stand_in(letter: str) -> Decimal:
    """An irrational value for a letter or for pi, on which unequal formulas will not agree."""
    return (Decimal(sum(map(ord, letter.lstrip("\\")))).sqrt() / 7).exp()
