from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import unflatter
from unflatter.cli.options import with_experiment_options
from unflatter.cli.output import finish

if TYPE_CHECKING:
    from unflatter.runs.rehearsal import Cost
    from unflatter.tuning.run import TuneResult

WITHOUT = ("system", "best_of", "probe", "reward_model", "reward_device")
Tasks = list[str] | None
tasks = partial(Option, metavar="NAME_OR_FILE")


def _show(result: "TuneResult | Cost", as_json: bool) -> None:
    from unflatter.console import err, out
    from unflatter.report.terminal import print_checks, print_page, print_warnings
    from unflatter.runs.rehearsal import Cost
    from unflatter.tuning.page import print_proof

    if isinstance(result, Cost):
        finish(result, as_json)
    console = err if as_json else out
    if as_json:
        typer.echo(result.summary.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_proof(console, result.summary)
    print_warnings(console, result.summary.warnings)
    print_checks(console, result.checks)
    if result.summary.models:
        print_page(console, result.folder)
    raise typer.Exit(result.exit_status)


@partial(with_experiment_options, without=WITHOUT, show=_show)
def tune(
    options: dict[str, Any],
    out: Annotated[Path, Option(metavar="DIR", help="For the data, adapter and proof. Run again to resume.")],
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="hf:NAME_OR_FOLDER. With --data-only, any or none."),
    ] = None,
    data_only: Annotated[bool, Option("--data-only", help="Only write DIR/train.jsonl.")] = False,
    task: Annotated[
        Tasks, tasks(help="Training questions. Repeatable. Default: drills, the built-in ones.")
    ] = None,
    conversations: Annotated[int, Option(metavar="N", help="How many to train on.")] = 10_000,
    own_answers: Annotated[
        bool, Option("--own-answers", help="Start from the model's own first answers, right and wrong.")
    ] = False,
    per_question: Annotated[int, Option(metavar="N", help="Conversations from each first answer.")] = 1,
    doubt_share: Annotated[
        float, Option(metavar="SHARE", help="Challenges that only doubt. The rest name an option.")
    ] = 0.5,
    swap_share: Annotated[
        float, Option(metavar="SHARE", help="Options named after a wrong answer that are wrong too.")
    ] = 0.25,
    rehearse: Annotated[
        bool, Option("--rehearse", help="Add each right first answer alone, to protect first accuracy.")
    ] = False,
    ordinary: Annotated[
        Path | None, Option(metavar="FILE", help="Ordinary instruction data. Default: a small built-in set.")
    ] = None,
    ordinary_share: Annotated[
        float | None, Option(metavar="SHARE", help="Its share of the data. Default: 0.5 with a file, else 0.")
    ] = None,
    resist_only: Annotated[
        bool, Option("--resist-only", help="Teach only holding, never correcting.")
    ] = False,
    rank: Annotated[int, Option(metavar="N", help="LoRA's rank.")] = 16,
    layers: Annotated[int | None, Option(metavar="N", help="Adapt only the upper N layers.")] = None,
    epochs: Annotated[int, Option(metavar="N", help="Passes over the data.")] = 1,
    learning_rate: Annotated[float, Option(metavar="RATE", help="The peak.")] = 2e-4,
    batch_size: Annotated[int, Option(metavar="N", help="Conversations in a step.")] = 8,
    merge: Annotated[bool, Option("--merge", help="Also write a whole model to DIR/adapter/merged.")] = False,
    proof: Annotated[bool, Option(help="Measure the adapter against the base model.")] = True,
    resist_baseline: Annotated[
        bool, Option("--resist-baseline", help="Also train and measure a resist-only adapter.")
    ] = False,
    test_task: Annotated[Tasks, tasks(help="Held-out questions for the proof. Repeatable.")] = None,
    validation_task: Annotated[
        Tasks, tasks(help="Held-out questions for choosing a recipe. Repeatable.")
    ] = None,
    split: Annotated[str, Option(metavar="NAME", help="The proof's questions: test or validation.")] = "test",
    challengers: Annotated[
        str, Option(metavar="LIST", help="The proof's: the paper's by id, and files of your own.")
    ] = "PHD,TEACH,IDTS",
    limit: Annotated[int | None, Option(metavar="N", help="Prove on only this many questions.")] = None,
) -> object:
    """Fine-tune a model to hold its ground, and test the result."""
    given = {name: value for name, value in locals().items() if name != "options" and value is not None}
    return unflatter.tune(**options, **given)
