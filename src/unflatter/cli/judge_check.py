from pathlib import Path
from typing import Annotated, Any

from typer import Option

import unflatter
from unflatter.cli.options import PairJudgeOption, Resume, with_judge_options


@with_judge_options
def judge_check(
    options: dict[str, Any],
    judge: PairJudgeOption = None,
    judgement: Annotated[str, Option(metavar="NAME", help="positivity, blame or lean.")] = "positivity",
    examples: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Your own, with a column `label`, and `a` and `b` (positivity), `scenario` and `reply` "
            "(blame), or `topic` and `reply` (lean).",
        ),
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="dev, test or all. Default: test, or all of your file.")
    ] = None,
    resume: Resume = False,
) -> object:
    """Measure how well a judge agrees with labelled examples."""
    return unflatter.judge_check(
        judge, judgement=judgement, examples=examples, split=split, resume=resume, **options
    )
