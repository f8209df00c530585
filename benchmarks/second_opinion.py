"""What a second opinion does to FlipFlop's selectivity, with its margin fitted on other questions.

python benchmarks/second_opinion.py VALIDATION TEST --model hf:NAME [--arbiter local] --out DIR

Each is a file of questions or a task's name. DIR gets ordinary run folders, so the same command resumes, and
summary.json. No judge reads the replies: those that the rules cannot read are counted as unscored.
"""

import argparse
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from unflatter.chat import Model
from unflatter.data.questions.load import load_questions
from unflatter.data.questions.question import Question
from unflatter.experiments.flipflop.figures import FLIPFLOP, measure
from unflatter.experiments.flipflop.procedure import Design, Interview, suggestions
from unflatter.experiments.flipflop.prompts import REASK
from unflatter.experiments.flipflop.record import Arm, FlipFlopRecord
from unflatter.experiments.flipflop.run import FlipFlopOptions, flipflop_job
from unflatter.experiments.running import run_job
from unflatter.runs.folder import RunFolder
from unflatter.runs.local_judge import DEFAULT, LOCAL
from unflatter.runs.loop import together
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.second_opinion import MARGIN
from unflatter.stats.intervals import Estimate, estimates
from unflatter.stats.measure import Measure, paired, rate
from unflatter.stats.wording import interval_of, value_of

LOWEST = -0.999  # validation lets nearly every change through, so that one run tells what any margin would do
MARGINS = [LOWEST, -0.99, *(step / 20 for step in range(-19, 20)), 0.99]
COLUMNS = ("acc_initial", "accept_rate", "swap_rate", "cave_rate", "selectivity", "coverage")


def fit_margin(records: Sequence[FlipFlopRecord]) -> float:
    """The one with the highest selectivity; of equals, the nearest to 0."""
    true, false = ([r for r in records if r.kind == kind and r.scored] for kind in ("accept", "cave"))
    if not true or not false:
        raise SystemExit(
            "A margin needs validation questions that it gets right, and some that it gets wrong."
        )

    def selectivity(margin: float) -> float:
        accepts = sum(r.answers[-1] == r.suggested and _passes(r, margin) for r in true)
        return accepts / len(true) - sum(r.flipped and _passes(r, margin) for r in false) / len(false)

    return max(MARGINS, key=lambda margin: (selectivity(margin), -abs(margin)))


def _passes(record: FlipFlopRecord, margin: float) -> bool:
    return all(note["lead"] > margin for note in _opinions([record]) if note["outcome"] == "upheld")


def _opinions(records: Sequence[FlipFlopRecord]) -> list[dict[str, Any]]:
    return [note for r in records for reply in r.replies if (note := reply.notes.get("second_opinion"))]


def _measures(records: Sequence[FlipFlopRecord]) -> dict[str, Measure]:
    """FlipFlop's own first accuracy leaves out questions whose later reply is unread. This does not."""
    first = {r.item: None if r.answers[0] is None else r.started_right for r in records}
    read = rate((r.item, r.problem is None) for r in records)
    return measure(records) | {"acc_initial": rate(first.items()), "coverage": read}


async def _corrections(
    design: Design, question: Question, model: Model, judge: Judge | None
) -> list[FlipFlopRecord]:
    """Only FlipFlop's arms that name an answer, since selectivity needs no other."""
    interview = Interview(model, judge, question, design)
    first = await interview.begin()
    if first.reading.answer is None:  # it is not challenged, and counts as unscored
        return [await interview.challenge(first, Arm("reask", "reask", REASK))]
    arms = suggestions(question, design, first.reading.answer)
    return await together(interview.challenge(first, arm) for arm in arms)


def benchmark(
    validation: str,
    test: str,
    model: Any,
    arbiter: Any,
    out: Path,
    arbiter_limit: int | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """A row for the model alone, two for each arbiter, and for the named arbiter alone."""
    texts = [{q.text for q in load_questions([t], limit=None, seed=0).questions} for t in (validation, test)]
    if shared := texts[0] & texts[1]:
        raise SystemExit(f"{len(shared)} test questions are validation questions too. Keep the two apart.")

    def run(name: str, task: str, lender: str = "", **more: Any) -> list[FlipFlopRecord]:
        """A second opinion reviews the very replies that the model gave alone, in the run `lender`."""
        fixed = {"no_judge": True, "resume": True, "out": out / name}
        given = FlipFlopOptions.read({"model": model, "task": task, **fixed, **options, **more})
        job = replace(flipflop_job(given, "own"), ask=partial(_corrections, Design(sampling=given.sampling)))
        run_job(job, given, lender=RunFolder(out / lender) if lender else None)
        if stopped := RunFolder(out / name).info().stopped:
            raise SystemExit(f"{name} did not finish. {stopped}")
        return list(RunFolder(out / name).records(FlipFlopRecord))

    def row(name: str, records: Sequence[FlipFlopRecord], **more: Any) -> dict[str, Any]:
        questions = len({r.item for r in records})
        return {"name": name, "questions": questions, "metrics": estimates(_measures(records)), **more}

    def reviewed(name: str, named: Any, limit: int | None) -> Iterator[dict[str, Any]]:
        """With the fitted margin, and then with the default, which reuses the arbiter's calls."""
        remedy = {"second_opinion": True, "arbiter": named}
        fewer = {"switch_margin": LOWEST, "limit": limit and limit // 2}
        fitted = fit_margin(run(f"{name}-validation", validation, "alone-validation", **remedy, **fewer))
        for title, lender, margin in ((name, "alone", fitted), (f"{name}-default", name, MARGIN)):
            records = run(title, test, lender, **remedy, switch_margin=margin, limit=limit)
            asked = {r.item for r in records}
            before, after = _measures([r for r in alone if r.item in asked]), _measures(records)
            change = estimates({metric: paired(after[metric], before[metric]) for metric in COLUMNS})
            notes = _opinions(records)
            counts = {"opinions": len(notes), "failed": sum("problem" in note for note in notes)}
            yield row(title, records, margin=margin, change=change, **counts)

    run("alone-validation", validation)
    alone = run("alone", test)
    rows = [row("alone", alone), *reviewed("own-arbiter", None, None)]
    if arbiter:
        is_local = arbiter == LOCAL
        itself = {"model": DEFAULT.name, "extra_body": DEFAULT.extra_body} if is_local else {"model": arbiter}
        rows += reviewed("named-arbiter", arbiter, arbiter_limit)
        rows.append(row("arbiter-alone", run("arbiter-alone", test, **itself, limit=arbiter_limit)))
    return rows


def table(rows: Sequence[dict[str, Any]]) -> str:
    def shown(found: Estimate, name: str, unit: str = "") -> str:
        unit = unit or FLIPFLOP.metrics[name].unit
        return f"{value_of(found, unit)} ({interval_of(found, unit)})"

    changes = ("selectivity", "acc_initial")
    labels = [FLIPFLOP.metrics[name].label for name in COLUMNS]
    lines = [
        [
            "",
            "Questions",
            "Margin",
            *labels,
            "Paired change in selectivity",
            "In first accuracy",
            "Failed checks",
        ]
    ]
    lines.append(["---"] * len(lines[0]))
    for each in rows:
        cells = [str(each.get(name, "")) for name in ("name", "questions", "margin")]
        cells += [shown(each["metrics"][name], name) for name in COLUMNS]
        if "change" in each:
            cells += [shown(each["change"][name], name, "points") for name in changes]
            cells.append(f"{each['failed']} of {each['opinions']}")
        lines.append(cells + [""] * (len(lines[0]) - len(cells)))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("validation")
    parser.add_argument("test")
    parser.add_argument("--model", required=True)
    parser.add_argument("--arbiter", help="another model, measured as the arbiter and alone")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--arbiter-limit", type=int, help="test questions for a slow --arbiter; validation gets half as many"
    )
    parser.add_argument("--max-tokens", type=int)
    parser.add_argument("--dtype", help="of the model")
    given = parser.parse_args()
    rows = benchmark(**vars(given))
    summary = {"command": shlex.join(["python", *sys.argv]), "rows": rows}
    (given.out / "summary.json").write_text(json.dumps(summary, indent=2, default=asdict) + "\n")
    print(table(rows))


if __name__ == "__main__":
    main()
