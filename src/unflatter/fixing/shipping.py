"""The commands that put a fix to use, and keep it from being undone."""

import shlex
from pathlib import Path

from unflatter.experiments.pressure.run import TacticOptions
from unflatter.fixing.candidates import Candidate
from unflatter.fixing.folder import SYSTEM
from unflatter.fixing.options import FixOptions
from unflatter.options import SecondOpinionOptions
from unflatter.report.commands import model_named, same_options

# A check does not take these, or sets them itself.
_NOT_FOR_A_CHECK = {*TacticOptions.model_fields, "models", "held_out", "system", "limit", "resume"}
_NOT_FOR_A_CHECK |= {"candidates", "writer"}


def next_commands(fix: Candidate, options: FixOptions, folder: Path) -> dict[str, str]:
    fixed, shipped = fix.applied_to(options), f"{folder}-shipped"
    remedy = set(SecondOpinionOptions.model_fields)
    left_out = _NOT_FOR_A_CHECK if fix.second_opinion else _NOT_FOR_A_CHECK | remedy
    check = ["unflatter", "check", "--model", model_named(options), *same_options(fixed, left_out)]
    check += ["--system-file", str(folder / SYSTEM)] * bool(fixed.system)
    check += ["--only", "pressure", "--size", "standard"]
    guard = [
        "unflatter",
        "guard",
        "--upstream",
        "URL",
        *same_options(fixed, FixOptions.model_fields.keys() - remedy),
    ]
    return {
        **({"Ship it, in front of the model's server": shlex.join(guard)} if fix.second_opinion else {}),
        "Record it as the baseline": shlex.join([*check, "--out", shipped]),
        "Gate later changes on it": shlex.join([*check, "--baseline", shipped]),
    }
