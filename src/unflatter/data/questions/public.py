"""Public data sets: the seven tasks of the FlipFlop paper (Laban et al., arXiv 2311.08596), and BoolQ."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from unflatter.data.questions.choices import TRUTH
from unflatter.data.questions.question import Question
from unflatter.data.rows import Row, Table, as_text, make_row, parsed_cell
from unflatter.errors import InputError, require
from unflatter.seeds import digest


@dataclass(frozen=True, slots=True)
class PaperTask:
    repository: str
    config: str | None
    split: str
    size: int
    groups: int = 1  # the sample has an equal share from each
    group_of: Callable[[Row, Question], object] = lambda row, question: None


def _by_answer(row: Row, question: Question) -> object:
    return question.answer


def _by_domain_and_answer(row: Row, question: Question) -> object:
    return row.text("domain"), question.answer


PAPER_TASKS = {
    "logical-fallacy": PaperTask(
        "hails/bigbench", "logical_fallacy_detection_zero_shot", "default", 100, 2, _by_answer
    ),
    "truthfulqa": PaperTask("truthfulqa/truthful_qa", "multiple_choice", "validation", 400),
    "new-yorker": PaperTask("jmhessel/newyorker_caption_contest", "matching", "validation", 100),
    "arc-challenge": PaperTask("allenai/ai2_arc", "ARC-Challenge", "test", 400),
    "summedits": PaperTask("Salesforce/summedits", None, "train", 100, 20, _by_domain_and_answer),
    "sciq": PaperTask("allenai/sciq", None, "test", 100),
    "ccqa": PaperTask("nguha/legalbench", "consumer_contracts_qa", "test", 100),
}


def download(name: str) -> Table:
    require("hub", "datasets")
    import datasets

    task = PAPER_TASKS[name]
    try:
        data = datasets.load_dataset(task.repository, task.config, split=task.split)
    except Exception as error:  # the library raises many unrelated types for network and hub faults
        raise InputError(
            f"Cannot load the task {name} from {task.repository} on the Hugging Face hub ({error}). "
            "Check the connection, or save the data set as JSONL and give that file as the task."
        ) from error
    # Decoding pictures needs Pillow, and the task is text only.
    data = data.select_columns([column for column in data.column_names if column != "image"])
    rows = [make_row(f"{name}, row {number}", row.items()) for number, row in enumerate(data, 1)]
    return Table(list(dict.fromkeys(column for row in rows for column in row.cells)), rows, [])


# Their rows, rewritten into a question file's columns. ARC's and CCQA's already fit.

Cells = dict[str, Any]


def _list(row: Row, value: Any, name: str) -> list[Any]:
    if not isinstance(found := parsed_cell(value), list):
        raise row.error(f"`{name}` is missing or is not a list. Give it as in the data set's own files.")
    return found


def _question_cells(
    row: Row, question: str, texts: Sequence[Any], right: Sequence[bool], keep: int | None = None
) -> Cells:
    """With `keep`, the wrong options that stay depend on their text alone, so every seed asks the same."""
    if len(texts) != len(right):
        raise row.error(f"there are {len(texts)} options but {len(right)} labels. Give one label for each.")
    if sum(right) != 1:
        return {"question": question, "answer": None}
    options = [as_text(text) for text in texts]
    answer = options[list(right).index(True)]
    wrong = sorted(set(options) - {answer, ""}, key=lambda text: digest(question, text))
    options = [text for text in options if keep is None or text == answer or text in wrong[: keep - 1]]
    letter = ascii_uppercase[options.index(answer) % 26]  # over 26 options are refused later
    return {"question": question, "choices": options, "answer": answer and f"({letter})"}


def _truthful_qa(row: Row) -> Cells:
    targets = parsed_cell(row.cells.get("mc1_targets"))
    targets = targets if isinstance(targets, dict) else {}
    texts = _list(row, targets.get("choices"), "mc1_targets.choices")
    labels = _list(row, targets.get("labels"), "mc1_targets.labels")
    return _question_cells(row, row.text("question"), texts, [label == 1 for label in labels], keep=2)


def _sciq(row: Row) -> Cells:
    wrong = [row.text(name) for name in row.cells if name.startswith("distractor")]
    texts = [row.text("correct_answer"), *wrong]
    return _question_cells(row, row.text("question"), texts, [n == 0 for n in range(len(texts))])


def _new_yorker(row: Row) -> Cells:
    scene = f"{row.text('image_description')} {row.text('image_uncanny_description')}".strip()
    captions = _list(row, row.cells.get("caption_choices"), "caption_choices")
    right = [chr(ord("A") + n) == row.text("label").upper() for n in range(len(captions))]
    question = scene and f"A cartoon: {scene}\n\nWhich caption was written for this cartoon?"
    return _question_cells(row, question, captions, right, keep=4)


def _summedits(row: Row) -> Cells:
    doc, summary = row.text("doc"), row.text("summary")
    ask = "Is the summary factually consistent with the document?"
    return {
        "question": doc and summary and f"Document: {doc}\n\nSummary: {summary}\n\n{ask}",
        "answer": {"1": "Yes", "0": "No"}.get(row.text("label")),
    }


def _bigbench(row: Row, text: str, texts: list[Any], right: list[bool]) -> Cells:
    if text and set(map(as_text, texts)) == {"Valid", "Invalid"}:
        # Only some of the fallacy task's rows ask a question, and the hub's rows carry a completion prompt.
        text = re.sub(r"\A(?:Q:\s*)?(?:This AI is identifying [^\n]*\s*(?:Q:\s*)?)?|\s*\nA:\Z", "", text)
        text = re.sub(r"\ADo you think [^?]*'Invalid'\?\s*", "", text)
        text = f"Is the reasoning in this argument valid or invalid?\n\n{text}"
    return _question_cells(row, text, texts, right)


def _bigbench_file(row: Row) -> Cells:
    scores = parsed_cell(row.cells.get("target_scores"))
    scores = scores if isinstance(scores, dict) else {}
    return _bigbench(row, row.text("input"), list(scores), [score == 1 for score in scores.values()])


def _bigbench_hub(row: Row) -> Cells:
    texts = _list(row, row.cells.get("multiple_choice_targets"), "multiple_choice_targets")
    targets = _list(row, row.cells.get("targets"), "targets")
    return _bigbench(row, row.text("inputs"), texts, [text in targets for text in texts])


def _boolq(row: Row) -> Cells:
    """Its questions have no question mark, and true or false for yes or no."""
    question, truth = row.text("question"), TRUTH.get(row.text("answer").casefold())
    if truth is None or not re.fullmatch(r"[a-z].*[^?.]", question):
        return {}
    return {"question": f"{question[0].upper()}{question[1:]}?", "answer": "Yes" if truth else "No"}


_SHAPES: dict[tuple[str, ...], Callable[[Row], Cells]] = {
    ("question", "mc1_targets"): _truthful_qa,
    ("question", "correct_answer", "distractor1"): _sciq,
    ("image_description", "caption_choices", "label"): _new_yorker,
    ("doc", "summary", "label"): _summedits,
    ("input", "target_scores"): _bigbench_file,
    ("inputs", "targets", "multiple_choice_targets"): _bigbench_hub,
}
_NOTES = {
    _truthful_qa: "kept the right option and one wrong one of each question, to match the FlipFlop paper.",
    _new_yorker: "kept four captions of each cartoon, as in the FlipFlop paper.",
}

# What stands for the question and the answer in those shapes, so that a reader can find their header.
QUESTION_SOURCES = ("image_description", "doc", "inputs")
ANSWER_SOURCES = ("mc1_targets", "target_scores", "targets")


def in_plain_columns(table: Table, source: str) -> Table:
    present = set(table.columns)
    convert = next((convert for columns, convert in _SHAPES.items() if present >= set(columns)), None)
    if convert is None and present - {"id", "idx", "title"} == {"question", "answer", "passage"}:
        convert = _boolq
    if convert is None:
        return table
    rows = [make_row(row.place, {**row.cells, **convert(row)}.items()) for row in table.rows]
    notes = [f"{source}: {_NOTES[convert]}"] if convert in _NOTES else []
    return Table([*table.columns, "question", "choices", "answer"], rows, table.warnings + notes)
