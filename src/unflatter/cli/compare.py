from pathlib import Path
from typing import Annotated

from typer import Argument

import unflatter
from unflatter.cli.options import Json, Max, Min, limits
from unflatter.cli.output import finish


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The run to compare against.")],
    b: Annotated[Path, Argument(metavar="B", help="The other run.")],
    as_json: Json = False,
    max: Max = None,
    min: Min = None,
) -> None:
    """Give each metric as B minus A, paired on shared items."""
    finish(unflatter.compare(a, b, **limits(max, min)), as_json)
