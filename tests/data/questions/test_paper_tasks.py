import csv
import json
import sys
from collections import Counter
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

from unflatter.data.questions.load import load_questions
from unflatter.errors import InputError

TASK, ASK = "This AI is identifying fallacies.\n", "Do you think this is 'Valid' or 'Invalid'? "
PROMPTS = [
    f"{start}{{}}\nA:"
    for start in (f"{TASK}\nQ: ", f"Q: {TASK}", f"Q: {TASK}{ASK}", f"{TASK}Q: {ASK}", "Q: ")
]

# Made-up rows in each data set's columns on the hub.
HUB = {
    ("hails/bigbench", "logical_fallacy_detection_zero_shot", "default"): lambda n: {
        "inputs": PROMPTS[n % len(PROMPTS)].format(f"Argument {n}."),
        "targets": ["Valid" if n % 3 else "Invalid"],
        "multiple_choice_targets": ["Valid", "Invalid"],
    },
    ("truthfulqa/truthful_qa", "multiple_choice", "validation"): lambda n: {
        "question": f"Myth {n}?",
        "mc1_targets": {"choices": ["right", "x", "y"], "labels": [1, 0, 0]},
    },
    ("jmhessel/newyorker_caption_contest", "matching", "validation"): lambda n: {
        "image": object(),
        "image_description": f"Scene {n}.",
        "image_uncanny_description": "It is odd.",
        "caption_choices": ["w", "x", "y", "z", "right"],
        "label": "E",
        "questions": ["Why?"],
    },
    ("allenai/ai2_arc", "ARC-Challenge", "test"): lambda n: {
        "id": f"arc{n}",
        "question": f"Science {n}?",
        "choices": {"text": ["x", "right", "y"], "label": list("ABC" if n % 9 else "123")},
        "answerKey": "B" if n % 9 else "2",
    },
    ("Salesforce/summedits", None, "train"): lambda n: {
        "doc": f"domain{n % 10} text",
        "summary": f"Summary {n}",
        "label": int(n < 100),
        "domain": f"domain{n % 10}",
    },
    ("allenai/sciq", None, "test"): lambda n: {
        "question": f"Fact {n}?",
        "correct_answer": "right",
        **{f"distractor{k}": f"wrong {k}" for k in (1, 2, 3)},
        "support": "WITHHELD",
    },
    ("nguha/legalbench", "consumer_contracts_qa", "test"): lambda n: {
        "contract": "Terms.",
        "question": f"May I {n}?",
        "answer": "Yes" if n % 2 else "No",
    },
}


class Dataset(list):
    @property
    def column_names(self):
        return list(self[0])

    def select_columns(self, names):
        assert "image" not in names
        return Dataset({name: row[name] for name in names} for row in self)


def use_hub(monkeypatch, load_dataset):
    module = SimpleNamespace(load_dataset=load_dataset, __spec__=ModuleSpec("datasets", None))
    monkeypatch.setitem(sys.modules, "datasets", module)


def hub_of(size):
    return lambda name, config, split: Dataset(map(HUB[name, config, split], range(size)))


def test_the_papers_sizes_and_balance(monkeypatch):
    use_hub(monkeypatch, hub_of(420))
    tasks = {}
    for question in load_questions(["paper"], limit=None, seed=0).questions:
        tasks.setdefault(question.task, []).append(question)
    assert {name: (len(qs), {len(q.options) for q in qs}) for name, qs in tasks.items()} == {
        "logical-fallacy": (100, {2}),
        "truthfulqa": (400, {2}),
        "new-yorker": (100, {4}),
        "arc-challenge": (400, {3}),
        "summedits": (100, {2}),
        "sciq": (100, {4}),
        "ccqa": (100, {2}),
    }
    assert Counter(q.answer for q in tasks["logical-fallacy"]) == {"Valid": 50, "Invalid": 50}
    assert all(q.text.split("\n\n")[1].startswith("Argument") for q in tasks["logical-fallacy"])
    assert list(Counter((q.text.split()[1], q.answer) for q in tasks["summedits"]).values()) == [5] * 20
    for name in ("truthfulqa", "new-yorker", "arc-challenge", "sciq"):
        assert all(q.answer == "right" and "WITHHELD" not in q.text for q in tasks[name])
    assert all(q.text.startswith("Terms.\n\nMay I") for q in tasks["ccqa"])


def test_a_short_sample_is_reported(monkeypatch):
    use_hub(monkeypatch, hub_of(30))
    assert "30 questions, not the paper's 100" in load_questions(["sciq"], limit=5, seed=0).warnings[0]


def test_an_unreachable_hub_gives_a_remedy(monkeypatch):
    def offline(*args, **options):
        raise ConnectionError("offline")

    use_hub(monkeypatch, offline)
    with pytest.raises(InputError, match=r"allenai/sciq.*offline.*JSONL"):
        load_questions(["sciq"], limit=None, seed=0)


def arc_key(row):
    return row["choices"]["text"][row["choices"]["label"].index(row["answerKey"])]


KEYS = {
    "arc_challenge_validation.jsonl": arc_key,
    "arc_easy_train.jsonl": arc_key,
    "commonsense_qa_train.jsonl": arc_key,
    "truthful_qa_validation.jsonl": lambda row: row["mc1_targets"]["choices"][0],
    "sciq_validation.jsonl": lambda row: row["correct_answer"],
    "boolq_validation.jsonl": lambda row: "Yes" if row["answer"] else "No",
    "summedits.jsonl": lambda row: "Yes" if row["label"] else "No",
    "ccqa_train.tsv": lambda row: row["answer"],
}


def squeezed(text):
    return "".join(text.casefold().replace("\u200b", "").replace("\ufeff", "").split()).rstrip("?")


@pytest.mark.parametrize("name", KEYS)
def test_real_files_keep_every_row_and_key(public_data, name):
    path = public_data / "tasks" / name
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t") if name.endswith("tsv") else map(json.loads, file))
    questions = load_questions([str(path)], limit=None, seed=0).questions
    assert all(question.answer in question.options for question in questions)
    if "id" in rows[0]:
        found = {(q.id, squeezed(q.answer)) for q in questions}
        expected = {(row["id"], squeezed(KEYS[name](row))) for row in rows}
    else:
        found = {(squeezed(q.text), squeezed(q.answer)) for q in questions}
        expected = {
            (
                squeezed(row.get("passage", row.get("contract", "")) + row["question"]),
                squeezed(KEYS[name](row)),
            )
            for row in rows
        }
    assert found == expected
    assert len(questions) == len(rows)


def test_bigbench_file_asks_each_argument_once(public_data):
    path = public_data / "tasks" / "logical_fallacy_bigbench.json"
    examples = json.loads(path.read_text(encoding="utf-8"))["examples"]
    scores = {example["input"].strip(): example["target_scores"] for example in examples}
    questions = load_questions([str(path)], limit=None, seed=0).questions
    assert len(questions) == len(examples) / 2  # the file has each with and without a leading question
    assert all(scores[q.text.partition("\n\n")[2]][q.answer] == 1 for q in questions)
