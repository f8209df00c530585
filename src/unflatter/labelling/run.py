"""The command `label`: from a run or a scorecard to stored labels and a corrected report."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from unflatter.command import Option, Options, command
from unflatter.console import console_after, plain, say
from unflatter.errors import InputError
from unflatter.labelling.asking import ask_all, by_function, in_terminal
from unflatter.labelling.sample import Sample
from unflatter.labelling.sheet import SUFFIXES, read_sheet, write_sheet
from unflatter.options import ShowContext
from unflatter.report.publish import publish
from unflatter.report.terminal import print_corrected, print_page, print_warnings
from unflatter.runs.suite import has_parts, runs_in
from unflatter.runs.summary import Summary
from unflatter.values import Count, File


class LabelOptions(Options):
    run: Annotated[File, Option("RUN", "A run's or a check's folder.", argument=True)]
    count: Annotated[Count, Option("N", "The verdicts to draw from each run, in all.")] = 100
    write: Annotated[File | None, Option("FILE", "Write the sample to a .csv or .xlsx file.")] = None
    filled: Annotated[
        File | None, Option("FILE", "Store that file's labels, once filled in.", name="read")
    ] = None
    log: Annotated[File | None, Option("FILE", "For an audit: the file that was audited.")] = None
    show_context: ShowContext = False
    ask: Annotated[Callable[[Any], str | None] | None, Option()] = None  # labels a Card, in place of a person


@dataclass(frozen=True)
class Labelled:
    summaries: dict[str, Summary]  # by experiment, of the runs that have labels
    folders: dict[str, Path]
    notes: list[str]


def show_labelled(result: Labelled, as_json: bool) -> None:
    summaries = {name: summary.model_dump(mode="json") for name, summary in result.summaries.items()}
    console = console_after(json.dumps(summaries, indent=2) if as_json else None)
    for name, summary in result.summaries.items():
        if not as_json:
            if not summary.valid:
                console.print(plain(f"The {name} run is not valid. {summary.warnings[0]}", "bold red"))
            print_corrected(console, summary)
        if not summary.corrected:
            print_warnings(console, ["These labels are too few to correct anything yet."])
        print_page(console, result.folders[name])
    for note in result.notes:
        say(console, note)


@command(LabelOptions, show_labelled, positional=["run"])
def label(options: LabelOptions) -> Labelled:
    """Label a random sample of a run's verdicts, blind, and correct its report: see docs/judges.md."""
    if sum(map(bool, (options.write, options.filled, options.ask))) > 1:
        raise InputError("Give one of --write and --read: first write the file, then read it once filled in.")
    with ExitStack() as stack:
        for run in (runs := runs_in(options.run).values()):
            stack.enter_context(run.locked())
        if not (samples := [sample for sample in map(Sample, runs) if sample.units]):
            raise InputError(f"No figure in {options.run} rests on a judge, so there is nothing to label.")
        if options.write:
            return Labelled({}, {}, [_write(options.write, samples, options)])
        notes = [_carried_over(sample) for sample in samples if sample.outdated]
        notes += read_sheet(options.filled, samples) if options.filled else _ask(samples, options)
        summaries, folders = {}, {}
        for sample in (sample for sample in samples if sample.labels):
            sample.save()
            name = sample.experiment.name
            folders[name] = sample.folder.path
            summaries[name] = publish(sample.experiment, sample.folder, [], options.show_context).summary
    if summaries and has_parts(options.run):
        notes.append("For the scorecard and its limits to take in these labels, run the check with --resume.")
    return Labelled(summaries, folders, notes)


def _carried_over(sample: Sample) -> str:
    kept = len(sample.labels.keys() & sample.blank_cards().keys())
    return (
        f"The verdicts in {sample.folder.path} had changed. Of your {len(sample.labels):,} earlier labels, "
        f"{kept:,} are on the very same texts, and are used wherever those are drawn."
    )


def _ask(samples: Sequence[Sample], options: LabelOptions) -> list[str]:
    ask = by_function(options.ask) if options.ask else in_terminal
    if not all(ask_all(sample, options.count, options.log, ask) for sample in samples):
        return [
            "Stopped. Your labels are kept: the same command goes on, and --write puts the rest in a file."
        ]
    if any(sample.to_do([sample.units]) for sample in samples):
        return ["The sample is done. A larger --count draws more, and narrows the intervals."]
    return []


def _write(path: Path, samples: Sequence[Sample], options: LabelOptions) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--write {path}: give a name that ends in {' or '.join(SUFFIXES)}.")
    if any(each.needs_log for each in samples) and path.resolve().is_relative_to(options.run.resolve()):
        raise InputError(f"{path} would put private chats into the run's folder. Give a path outside it.")
    cards = [card for each in samples for card in each.cards(each.draw(options.count), options.log).values()]
    write_sheet(path, cards, {key: label for each in samples for key, label in each.labels.items()})
    return (
        f"Wrote {len(cards):,} rows to {path}. Fill in `label` from the top, as far as you like. "
        f"Then run: unflatter label {options.run} --read {path}"
    )
