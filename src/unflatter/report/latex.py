"""Text and figures as LaTeX."""

from unflatter.stats.wording import figure

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "-": "-{}",  # two in a row would make a dash
    }
)
INVALID = r"$^\dagger$"


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def number(value: float | None, unit: str) -> str:
    return escape(figure(value, unit)).replace("-{}", "$-$")
