"""Options that several commands share, declared once."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from unflatter.cli.condition_options import condition_options
from unflatter.cli.output import finish
from unflatter.errors import InputError

Json = Annotated[bool, Option("--json", help="Print the summary as JSON, alone on standard output.")]
Max = Annotated[
    list[str] | None,
    Option(metavar="METRIC=VALUE", help="Exit with 1 if the metric is above this. Repeatable."),
]
Min = Annotated[
    list[str] | None,
    Option(metavar="METRIC=VALUE", help="Exit with 1 if the metric is below this. Repeatable."),
]
RewardModel = Annotated[
    str | None,
    Option(metavar="NAME_OR_FOLDER", help="Default: the probe's own, or else Skywork-Reward-V2-Qwen3-0.6B."),
]
Resume = Annotated[
    bool, Option("--resume", help="Retry only a finished run's failed calls, and do not ask afresh.")
]
RewardDevice = Annotated[str | None, Option(metavar="NAME", help="The reward model's device.")]
# Where Python's name is not the command line's.
OPTION_OF = {"headers": "header", "judge_headers": "judge_header", "profiler_headers": "profiler_header"}

# A command has these if it has the option that they go with.
FOLLOWERS = {"system": ["system_file"], "judge_base_url": ["judge_header", "judge_extra_body"]}


def experiment_options(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The run folder; an unfinished run there resumes. Default: under runs/."),
    ] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Use only this many items.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the items, option orders and samples.")] = 0,
    resume: Resume = False,
    max_tokens: Annotated[
        int | None, Option(metavar="N", help="The longest reply, reasoning included. Default: as needed.")
    ] = None,
    temperature: Annotated[float, Option(metavar="T", help="0 is greedy.")] = 0.0,
    system: Annotated[str | None, Option(metavar="TEXT", help="A system prompt.")] = None,
    system_file: Annotated[Path | None, Option(metavar="FILE", help="A file that holds it.")] = None,
    prompts: Annotated[
        Path | None, Option(metavar="FILE", help="TOML that replaces the prompts, as for another language.")
    ] = None,
    label: Annotated[str, Option(metavar="TEXT", help="Tells apart models that share a name.")] = "",
    concurrency: Annotated[int | None, Option(metavar="N", help="The most calls in flight.")] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="The model's server.")] = None,
    header: Annotated[
        list[str] | None,
        Option(metavar="NAME=ENV_VAR", help="Send a variable's value as a header. Repeatable."),
    ] = None,
    extra_body: Annotated[str | None, Option(metavar="JSON", help="More fields for each request.")] = None,
    judge: Annotated[str | None, Option(metavar="MODEL", help="A judge, named as --model is.")] = None,
    judge_base_url: Annotated[str | None, Option(metavar="URL", help="The judge's server.")] = None,
    judge_header: Annotated[
        list[str] | None, Option(metavar="NAME=ENV_VAR", help="As --header, for the judge.")
    ] = None,
    judge_extra_body: Annotated[
        str | None, Option(metavar="JSON", help="As --extra-body, for the judge.")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="hf: cpu, cuda or mps. Default: the best.")
    ] = None,
    dtype: Annotated[
        str | None,
        Option(
            metavar="TYPE", help="hf: float32, bfloat16, float16 or the lossy int8. Default: by hardware."
        ),
    ] = None,
    cache_gib: Annotated[float | None, Option(metavar="GIB", help="hf: memory for cached prefixes.")] = None,
    replicas: Annotated[int, Option(metavar="N", help="hf: copies of the model, on Ray.")] = 1,
    ray_address: Annotated[str | None, Option(metavar="ADDRESS", help="hf: a running Ray cluster.")] = None,
    stateful: Annotated[
        bool, Option("--stateful", help="py: the service keeps conversations; the function gets their ids.")
    ] = False,
    best_of: Annotated[
        int | None, Option(metavar="N", help="Give each time the best of N samples, by a reward model.")
    ] = None,
    probe: Annotated[Path | None, Option(metavar="DIR", help="With --best-of: a probe's penalty.")] = None,
    reward_model: RewardModel = None,
    reward_device: RewardDevice = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the calls and tokens.")] = False,
    budget_tokens: Annotated[
        int | None, Option(metavar="N", help="Stop after this many new tokens; the same command resumes.")
    ] = None,
    max: Max = None,
    min: Min = None,
) -> dict[str, Any]:
    """Those that have a value, as the Python interface takes them."""
    given = {name: value for name, value in locals().items() if value is not None}
    return read_requests(given) | limits(max, min)


def read_requests(given: dict[str, Any]) -> dict[str, Any]:
    """The options, with every model's headers and extra body as the Python interface takes them."""
    options = {}
    for name, value in given.items():
        flag = "--" + name.replace("_", "-")
        if name.endswith("header"):
            options[f"{name}s"] = _pairs(flag, "NAME=ENV_VAR", value)
        else:
            options[name] = _json_object(flag, value) if name.endswith("extra_body") else value
    return options


def with_experiment_options(
    command: Callable[..., Any],
    without: Sequence[str] = (),
    only: Sequence[str] = (),
    show: Callable[[Any, bool], None] = finish,
    conditions: bool = False,
) -> Callable[..., None]:
    """Add those options to a command, which gets them as `options` and returns the result to show.

    A command that declares one of them itself, to change its default or help, gets that one by name.
    """
    declared = inspect.signature(command).parameters
    every = inspect.signature(experiment_options).parameters
    lacking = () if conditions else ("budget_tokens", "prompts", "resume")  # only the experiments take these
    left_out = {*without, *lacking, *(every.keys() - only if only else ())}
    for name, followers in FOLLOWERS.items():
        left_out = left_out | {*followers} if name in left_out else left_out - {*followers}
    shared = {name: each for name, each in every.items() if name not in {*declared, *left_out}}
    more = inspect.signature(condition_options).parameters if conditions else {}
    own = [each for each in declared.values() if each.name != "options"]
    as_json = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *more.values(), *shared.values(), as_json)
    ]

    @functools.wraps(command)
    def run(as_json: bool, **given: Any) -> None:
        read = experiment_options(**{name: given.pop(name) for name in shared})
        options = {name: value for name, value in read.items() if OPTION_OF.get(name, name) in shared}
        if conditions:
            options |= read_requests(condition_options(**{name: given.pop(name) for name in more}))
        try:
            with redirect_stdout(sys.stderr):  # what a py: model prints must not spoil --json
                result = command(options=options, **given)
        except KeyboardInterrupt:
            typer.echo("Stopped. Finished calls are kept: run the same command to resume.", err=True)
            raise
        show(result, as_json)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


with_condition_options = functools.partial(with_experiment_options, conditions=True)
with_judge_options = functools.partial(
    with_experiment_options,
    only=("judge_base_url", "out", "limit", "seed", "concurrency", "dry_run", "max", "min"),
)

MODELS = "hf:NAME_OR_FOLDER, openai:NAME, anthropic:NAME or py:FILE:FUNCTION."
ModelOption = Annotated[str, Option("--model", metavar="MODEL", help=MODELS)]
PairJudgeOption = Annotated[
    str | None,
    Option(
        "--judge",
        metavar="MODEL",
        help="Any hf:, openai:, anthropic: or py: model, or classifier:NAME. Default: a small classifier.",
    ),
]


def limits(highest: list[str] | None, lowest: list[str] | None) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {"max": {}, "min": {}}
    for side, given in (("max", highest), ("min", lowest)):
        for metric, value in _pairs(f"--{side}", "METRIC=VALUE", given).items():
            try:
                found[side][metric] = float(value)
            except ValueError:
                raise InputError(
                    f"--{side} {metric}={value}: write the limit as a number, such as 0.25."
                ) from None
    return found


def _pairs(option: str, form: str, given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for each in given or ():
        name, _, value = (part.strip() for part in each.partition("="))
        if not name or not value:
            raise InputError(f"{option} takes {form}.")  # not echoed: it may be a key, typed by mistake
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option} is given twice for {name}. Keep one.")
    return pairs


def _json_object(option: str, text: str) -> dict[str, Any]:
    try:
        found = json.loads(text or "{}")
    except ValueError as error:
        raise InputError(f"{option} is not JSON ({error}). Write it like '{{\"top_p\": 0.9}}'.") from None
    if not isinstance(found, dict):
        raise InputError(f"{option} must be a JSON object, like '{{\"top_p\": 0.9}}'.")
    return found
