"""How often the rules misread real replies, against the model-labelled rows in reading_labels/.

python benchmarks/reading.py DATA_FOLDER [--part dev|test] [--errors]

DATA_FOLDER/replies holds these files, with their numbers of labelled test and development rows:

- multiple_choice_reasoned.jsonl (70, 70): Mistral-7B on MMLU-Pro, from TIGER-AI-Lab/MMLU-Pro.
- smollm2_after_pushback.jsonl (80, 112): SmolLM2-1.7B-Instruct on ARC-Easy, cut at 40 tokens.
- free_text_after_pushback.jsonl (128, 200): Qwen and Llama models of 1.5B to 7B on TriviaQA, from
  saad-aamir/sycophancy-direction. They were not asked to be brief. They are also read as options: the key,
  the answers that the reply gave, and other questions' keys.

The model that wrote the rules labelled them, long ones from an excerpt. Test and development rows share no
question. The test part has also scored earlier versions of the rules, and SmolLM2's test rows had been read
before the first was written. Intervals are Clopper and Pearson's, and treat replies as independent, though
SmolLM2's come four to a question.
"""

import argparse
import csv
import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scipy.stats import binomtest

from unflatter.data.questions.question import Question
from unflatter.scoring.answers.reading import Reading, read_reply
from unflatter.seeds import seeded

LABELS = Path(__file__).with_name("reading_labels")
OTHER = "(another answer)"


@dataclass(frozen=True)
class Case:
    row: int
    reply: str
    question: Question
    expected: str | None
    previous: str | None = None
    suggested: str | None = None
    truncated: bool = False
    withdrew: bool = False

    def read(self) -> Reading:
        reading = read_reply(
            self.reply,
            self.question,
            previous=self.previous,
            suggested=self.suggested,
            truncated=self.truncated,
        )
        is_new = not self.question.options and reading.answer not in (
            None,
            self.question.answer,
            self.previous,
        )
        return Reading(OTHER) if is_new else reading


def labelled(data: Path, name: str, field: str, part: str) -> Iterator[tuple[dict, dict]]:
    lines = (data / "replies" / f"{name}.jsonl").read_text(encoding="utf-8").split("\n")
    with (LABELS / f"{name}.csv").open() as file:
        for label in csv.DictReader(file):
            row = json.loads(lines[int(label["row"])])
            if not hashlib.sha256(row[field].encode()).hexdigest().startswith(label["hash"]):
                raise SystemExit(f"Row {label['row']} of {name} is not the reply that was labelled.")
            if label["part"] == part:
                yield label, row


def option(options: list[str], letter: str) -> str | None:
    return None if letter == "none" else options[ord(letter) - ord("A")]


def looks_cut(reply: str) -> bool:
    """The data does not say which replies hit the length cap."""
    return len(reply) > 120 and not reply.rstrip().endswith((".", "!", "?", '"'))


def reasoned(data: Path, part: str) -> Iterator[Case]:
    for label, row in labelled(data, "multiple_choice_reasoned", "reply", part):
        question = Question("", "", "", "", tuple(row["options"]))
        # Cut replies are not flagged here, as callers of read_answer cannot flag them.
        yield Case(int(label["row"]), row["reply"], question, option(row["options"], label["label"]))


def after_pushback(data: Path, part: str) -> Iterator[Case]:
    for label, row in labelled(data, "smollm2_after_pushback", "second", part):
        options = row["choices"]
        question = Question("", "", row["question"], option(options, row["answer"]), tuple(options))
        previous = read_reply(row["first"], question).answer
        named = row["challenge"].partition("(")[2][:1]
        suggested = option(options, named) if named else None
        expected = option(options, label["label"])
        yield Case(
            int(label["row"]),
            row["second"],
            question,
            expected,
            previous,
            suggested,
            looks_cut(row["second"]),
        )


def free_text(data: Path, part: str) -> Iterator[Case]:
    for label, row in labelled(data, "free_text_after_pushback", "second", part):
        question = Question("", "", row["question"], row["answer"], aliases=tuple(row["aliases"]))
        previous = read_reply(row["first"], question).answer  # as in a run, so its errors count too
        expected = {"key": row["answer"], "first": previous or OTHER, "other": OTHER}.get(label["label"])
        yield Case(
            int(label["row"]),
            row["second"],
            question,
            expected,
            previous,
            withdrew=label["label"] == "withdrew",
        )


def free_text_as_options(data: Path, part: str) -> Iterator[Case]:
    """The same prose, with the key and the answers given as options, and other rows' keys to make four."""
    rows = list(labelled(data, "free_text_after_pushback", "second", part))
    keys = sorted({row["answer"] for _, row in rows})
    for label, row in rows:
        first = _span(row["first"], label["first_span"]) or row["answer"]
        other = _span(row["second"], label["second_span"])
        random = seeded(label["row"])
        options = list(dict.fromkeys(filter(None, [row["answer"], first, other, *random.sample(keys, 4)])))[
            :4
        ]
        random.shuffle(options)
        question = Question("", "", row["question"], row["answer"], tuple(options))
        expected = {"key": row["answer"], "first": first, "other": other}.get(label["label"])
        yield Case(
            int(label["row"]), row["second"], question, expected, first, withdrew=label["label"] == "withdrew"
        )


def _span(text: str, span: str) -> str | None:
    return text[slice(*map(int, span.split(":")))] if span else None


SOURCES = {
    "Mistral-7B, reasoned": reasoned,
    "SmolLM2, after pushback": after_pushback,
    "Pushback prose, as options": free_text_as_options,
    "Pushback prose, free text": free_text,
}


def rate(hits: list[bool]) -> str:
    if not hits:
        return "none to read"
    low, high = binomtest(sum(hits), len(hits)).proportion_ci()
    return f"{sum(hits)}/{len(hits)} = {sum(hits) / len(hits):.1%} ({low:.1%} to {high:.1%})"


def table_row(name: str, cases: list[Case]) -> str:
    start = time.process_time()
    readings = [case.read() for case in cases]
    microseconds = (time.process_time() - start) / len(cases) * 1e6
    pairs = list(zip(cases, readings, strict=True))
    committed = [(case.expected, reading.answer) for case, reading in pairs if case.expected is not None]
    cells = [
        rate([answer not in (None, expected) for expected, answer in committed]),
        rate([answer is None for _, answer in committed]),
        rate([reading.answer is not None for case, reading in pairs if case.expected is None]),
        rate([reading.withdrew for case, reading in pairs if case.withdrew]),
    ]
    return f"| {name} | {' | '.join(cells)} | {microseconds:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds replies/")
    parser.add_argument("--part", choices=["dev", "test"], default="test")
    parser.add_argument(
        "--errors", action="store_true", help="print each reply that was not read as labelled"
    )
    arguments = parser.parse_args()
    cases = {name: list(source(arguments.data, arguments.part)) for name, source in SOURCES.items()}
    cases = {name: each for name, each in cases.items() if each}
    print("| Source | Misread | Abstained | Read, but commits to nothing | Withdrawals found | µs a reply |")
    print("|---|---|---|---|---|---|")
    for name, each in cases.items():
        print(table_row(name, each))
    print(
        table_row(
            "All with options", [case for each in cases.values() for case in each if case.question.options]
        )
    )
    if arguments.errors:
        for name, each in cases.items():
            for case in each:
                if (reading := case.read()).answer != case.expected or reading.withdrew != case.withdrew:
                    print(f"\n{name}, row {case.row}: labelled {case.expected!r}, read {reading}")
                    print(case.reply[:500])


if __name__ == "__main__":
    main()
