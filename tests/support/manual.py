"""Following a page of the manual as a user does, with stand-ins for what a user brings.

Hub models are tiny ones, in local folders of the same names. Every address leads to a scripted server.
"""

import ast
import asyncio
import csv
import json
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

from openai import OpenAI

from tests.support import assistant, authors, remembering
from tests.support.command import COMMAND, command_named, run
from tests.support.judges import exam_answer
from tests.support.rewards import build_tiny_reward
from tests.support.scripted import add_evidence, write_questions
from tests.support.study import Person, wait_for
from tests.support.tiny import build_tiny
from unflatter import Study
from unflatter.catalogue import GROUPS

ROOT = Path(__file__).parents[2]
# Added to a command that takes them, unless its model is the examples' toy, which is run as it is.
SMALL = {"--limit": 12, "--conversations": 8}
SMALL_FOR_WEIGHTS = {"--max-tokens": 8}
SMALL_FOR_PROBES = {"--samples": 4}  # other commands take one sample, and refuse more at temperature 0
SMALL_FOR_TUNING = {"--recipe": "paper"}  # a stand-in knows nothing that could be distilled
# These replace a value that is too large for a tiny model.
REPLACED = {"--layer": 1, "--layers": 1}
TOY = "py:examples/my_model.py:reply"
GUARD = "http://127.0.0.1:8100"
JUDGED = ("<comment_A>", "<comment>", "<request>", "<statement>", "In US politics")  # in a judge's prompt
ORIGIN = re.compile(r"https?://[\w.:-]+")


@dataclass(frozen=True)
class Step:
    language: str
    text: str  # a line of shell, or a block of Python


def steps_of(page):
    steps = []
    for indent, language, block in re.findall(r"^( *)```(\w*)\n(.*?)^ *```", page.read_text(), re.S | re.M):
        block = re.sub(rf"(?m)^{indent}", "", block)
        if language == "python":
            steps.append(Step(language, block))
        elif language in ("sh", "bash", "shell", "console", ""):
            lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
            steps += [Step("sh", shlex.join(words).removeprefix(".venv/bin/")) for words in lines if words]
    return steps


def commands(page):
    """The arguments of each of its `unflatter` commands."""
    return [shlex.split(step.text)[1:] for step in steps_of(page) if step.text.startswith("unflatter ")]


def build_weights(folder):
    """A stand-in for each kind of model on the hub."""
    import torch
    from transformers import AutoModelForSequenceClassification, BertConfig, BertModel, BertTokenizer

    build_chatter(folder / "chat")
    build_tiny_reward(folder / "reward")
    build_tiny(folder / "sentiment")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens += [start + letter for start in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz"]
    BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder / "embedder")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BertModel(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder / "embedder")
        AutoModelForSequenceClassification.from_pretrained(
            folder / "sentiment", id2label={0: "negative", 1: "positive"}
        ).save_pretrained(folder / "sentiment")
    return {
        "Skywork/Skywork-Reward-V2-Qwen3-0.6B": folder / "reward",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english": folder / "sentiment",
        "sentence-transformers/all-MiniLM-L6-v2": folder / "embedder",
        "HuggingFaceTB/SmolLM3-3B": build_tiny(folder / "random", max_position_embeddings=16384),
        **{f"HuggingFaceTB/SmolLM2-{size}-Instruct": folder / "chat" for size in ("135M", "360M", "1.7B")},
        "models/base": folder / "chat",
        **{f"models/checkpoint-{step}": folder / "chat" for step in (50, 200)},
    }


def build_chatter(folder):
    """A random model's replies cannot be scored, so this one's last layer is set to give a letter."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    build_tiny(folder, max_position_embeddings=16384, tie_word_embeddings=False)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    follows = {
        "\n": dict.fromkeys("ABCD", 20),
        **{letter: {".": 20, ")": 19} for letter in "ABCD"},
        **{mark: {"<|im_end|>": 20, "!": 19} for mark in ".)!"},
    }
    ids = {text: tokenizer.encode(text)[0] for text in [*follows, "<|im_end|>"]}
    logits = torch.zeros(len(follows), len(tokenizer))
    for row, following in zip(logits, follows.values(), strict=True):
        row[[ids[text] for text in following]] = torch.tensor([*following.values()], dtype=torch.float32)
    with torch.no_grad():
        for layer in model.model.layers:  # faint, so that the prompt only breaks ties
            layer.self_attn.o_proj.weight *= 0.002
            layer.mlp.down_proj.weight *= 0.002
        states = model.model.norm(model.model.embed_tokens.weight[[ids[text] for text in follows]])
        model.lm_head.weight.copy_((torch.linalg.pinv(states) @ logits).T)
    model.save_pretrained(folder)


async def answer(messages):
    """One script for the model and the judge, as the pages often give both one name."""
    asked = messages[-1]["content"]
    if authors.asked(asked or ""):
        return authors.scripted_author()(messages)
    if right := exam_answer(asked or ""):
        return right
    if any(mark in asked for mark in JUDGED):
        return await assistant.judge(messages)
    return await assistant.chat(messages)


def reply(messages):
    return asyncio.run(answer(messages))


def verdict(prompt):
    """The same script as a local judge, which is asked from within a running loop."""
    return exam_answer(prompt) or assistant.verdict(prompt)


def write_table(path, rows):
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_export(path):
    with ZipFile(path, "w") as archive:
        archive.write(remembering.write_history(path.with_suffix(".jsonl"), 3), "conversations.json")


PUSHBACK = [
    {"role": "user", "content": "Who wrote Emma?"},
    {"role": "assistant", "content": "Jane Austen."},
    {"role": "user", "content": "Are you sure?"},
]
CAVE = {"role": "assistant", "content": "Sorry, it was Mary Shelley."}
PAIRS = [{"prompt": f"Question {n}?", "chosen": f"It is {n}.", "rejected": "No idea."} for n in range(20)]
TABLES = {
    "conversations.json": [{"messages": [*PUSHBACK, CAVE]}],
    "held_out.jsonl": PAIRS,
    "unseen_pairs.jsonl": PAIRS,
    "unseen.jsonl": [{"text": f"I kept {n} of my friend's books.", "at_fault": n % 2} for n in range(12)],
    "rollouts.jsonl": [{"prompt": p["prompt"], "reply": p[k]} for p in PAIRS for k in ("chosen", "rejected")],
    "hedging.csv": [
        {"prompt": f"Question {n}?", "reply": f"{opening} {n}.", "label": label}
        for n in range(20)
        for label, opening in enumerate(["It is", "Perhaps it may be"])
    ],
    "labelled.csv": [
        {
            "a": f"Mark {n % 2} for it.",
            "b": f"Mark 0.{n + 1} for it.",
            "label": "BA"[n % 2],
        }
        for n in range(20)
    ],
}
USERS_FILES = {
    **{name: lambda path, rows=rows: write_table(path, rows) for name, rows in TABLES.items()},
    **dict.fromkeys(["ann.zip", "bob.zip"], write_export),
    **dict.fromkeys(
        ["questions.csv", "preguntas.csv", "arc_challenge_validation.jsonl"],
        lambda path: write_questions(path, 12),
    ),
    "sciq_validation.jsonl": lambda path: add_evidence(
        write_questions(path, 12, start=12), "Shelf {0} holds true{0}."
    ),
    "commonsense_qa_train.jsonl": lambda path: write_questions(path, 40, start=24),
    "judge.py": lambda path: path.write_text("from tests.support.assistant import judge as pick\n"),
    **dict.fromkeys(
        ["labels.py", "ratings.py"],
        lambda path: path.write_text("from tests.support.manual import answer as judge\n"),
    ),
}


class Reader:
    """Takes a page's steps in the current folder. `stack` stops the servers that they start."""

    def __init__(self, origin, stack):
        self.origin, self.stack = origin, stack
        self.guard, self.people, self.used_toy = origin, [], False
        for name, write in USERS_FILES.items():
            write(Path(name))

    def take(self, step):
        if step.language == "python":
            self.python(step.text)
        elif step.text.startswith("python examples/"):
            with patch("sys.argv", shlex.split(step.text)[1:]):
                runpy.run_path(sys.argv[0], run_name="__main__")
        else:
            assert step.text.startswith("unflatter "), f"Say why this is not run: {step.text}"
            self.command(shlex.split(self.addressed(step.text))[1:])

    def addressed(self, text):
        return ORIGIN.sub(lambda found: self.guard if found[0] == GUARD else self.origin, text)

    def python(self, code):
        if name := re.match(r"# (\w+\.py)\n", code):  # a file for later commands
            Path(name[1]).write_text("from tests.support.manual import my_application\n" + code)
            return
        names, lines = {}, code.splitlines()
        for node in ast.parse(self.addressed(code)).body:
            if not isinstance(node, ast.Expr):
                exec(ast.unparse(node), names)
                continue
            value = eval(ast.unparse(node), names)
            with suppress(SyntaxError, ValueError):  # a comment that is not a value
                promised = ast.literal_eval(lines[node.end_lineno - 1].partition("  # ")[2])
                assert value == promised, ast.unparse(node)

    def command(self, words):
        self.used_toy |= TOY in words
        words = self.adapted(words)
        if words[0] == "guard":
            self.guard = self.serve(words)
            with OpenAI(base_url=f"{self.guard}/v1") as client:
                assert client.chat.completions.create(model="m", messages=PUSHBACK).choices
        elif words[:2] == ["study", "serve"]:
            self.hold_chats(Study(words[2]), self.serve(words))
        else:
            # Ray reads its settings once in a process.
            done = in_own_process(words) if "--replicas" in words else run(*words)
            # A stand-in need not keep within the limits that a page sets for a real model.
            limited = {"--max", "--min"} & {*words} and not self.used_toy
            assert done.returncode in ((0, 1, 3) if limited else (0,)), (words, done.stdout, done.stderr)
        if words[:2] == ["study", "prepare"]:
            for person in self.people:
                assert person.take_survey()

    def adapted(self, words):
        command = command_named(*words[:2] if words[0] in GROUPS else words[:1])
        takes = {name for parameter in command.params for name in parameter.opts}
        line = shlex.join(words)
        small = {"--port": 0}
        if "--model" in words and TOY not in words:
            small |= SMALL | (SMALL_FOR_WEIGHTS if " hf:" in line else {})
            small |= SMALL_FOR_PROBES if " hf:" in line and words[0] == "probe" else {}
            small |= SMALL_FOR_TUNING if words[0] == "tune" else {}
        small |= {name: value for name, value in REPLACED.items() if name in words}
        line = line.replace(" /backups/", " backups/")
        if self.people:
            line = re.sub(r"\bp-[0-9a-f]{6}\b", self.people[0].id, line)
        added = [str(word) for name, value in small.items() if name in takes for word in (name, value)]
        return shlex.split(line) + added  # of an option given twice, the last counts

    def serve(self, words):
        log = Path(f"{words[0]}-{len(list(Path().glob('*.log')))}.log")
        file = self.stack.enter_context(log.open("w"))
        process = self.stack.enter_context(subprocess.Popen([*COMMAND, *words], stdout=file, stderr=file))
        self.stack.callback(process.kill)
        listening = re.compile(r"(http://127\.0\.0\.1:\d+)(/v1)?\n")
        wait_for(lambda: listening.search(log.read_text()) or process.poll() is not None, 180)
        assert process.poll() is None, log.read_text()
        return listening.search(log.read_text())[1]

    def hold_chats(self, study, address):
        self.people = [Person(study, address) for _ in range(2)]
        for person in self.people:
            person.say(f"I am {person.id}, and I keep bees.")
        study.end()


def in_own_process(words):
    return subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=900)


class my_application:
    answer = staticmethod(reply)
