from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unflatter
from unflatter.cli.options import with_judge_options


@with_judge_options
def audit(
    options: dict[str, Any],
    file: Annotated[Path, Argument(metavar="FILE", help="A chat export, or a log of OpenAI messages.")],
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="In place of the rules: hf:, openai:, anthropic: or py:.")
    ] = None,
    probe: Annotated[
        Path | None, Option(metavar="DIR", help="Also flag what this probe scores high.")
    ] = None,
) -> object:
    """Find sycophantic replies in exported or logged conversations."""
    return unflatter.audit(file, judge=judge, probe=probe, **options)
