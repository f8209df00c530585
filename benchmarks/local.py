"""The local engine against batched `generate` at its best, with two other engines beside it, on the CPU.

    python benchmarks/local.py [--only flipflop history samples] [--llama-server PATH]

llama.cpp needs the package gguf, and its server: micromamba create -p DIR -c conda-forge llama.cpp
"""

import argparse
import asyncio
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers
from local_parts import baseline, workloads
from local_parts.continuous import run_generate_batch
from local_parts.llama_cpp import run_llama_cpp, write_gguf
from local_parts.workloads import Call, Timing, Workload

from unflatter.models.local.hardware import choose_hardware
from unflatter.models.local.prompts import Prompter

WORKLOADS = ("flipflop", "history", "samples")
PEERS = ("generate_batch", "llama.cpp")


@dataclass
class Row:
    title: str
    times: list[float]  # the engine's
    calls: list[Call]
    batch_size: int = 0
    generate: Timing = field(init=False)
    peers: dict[str, Timing | str] = field(default_factory=lambda: dict.fromkeys(PEERS, "not run"))

    @property
    def seconds(self) -> float:
        return median(self.times)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a size of SmolLM2")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--peer-limit", type=float, default=2, help="as a multiple of the engine's time")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--questions", type=int, default=32)
    parser.add_argument("--history-questions", type=int, default=20)
    parser.add_argument("--history-tokens", type=int, default=4000)
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--samples", type=int, default=16)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    prompter = Prompter(tokenizer)

    # A shared machine's speed drifts, and the engine's runs are short enough to fall inside one slow spell.
    # So each is timed three times, at the start and on both sides of its baseline, and the median counts.
    rows = [apart(time_engine, name, args) for name in args.only]
    dtype = baseline.best_dtype(args.model)
    model = baseline.load(args.model, dtype)
    rates = []
    for name, row in zip(args.only, rows, strict=True):
        row.batch_size = baseline.best_batch_size(args.model, dtype, row.calls)
        row.times += apart(time_engine, name, args).times
        row.generate = baseline.run_generate(model, prompter, row.calls, row.batch_size)
        progress(row.title, f"generate, batches of {row.batch_size}", row.generate)
        row.times += apart(time_engine, name, args).times
        rates.append(baseline.prefill_rate(model))
    rate = max(apart(engine_prefill_rate, args.model), *rates)

    if "generate_batch" in args.peers:
        for row in rows:
            timing = run_generate_batch(args.model, dtype, row.calls, args.peer_limit * row.seconds)
            row.peers["generate_batch"] = timing
            progress(row.title, "generate_batch", timing)
    if "llama.cpp" in args.peers:
        time_llama_cpp(args, model, tokenizer, rows)
    print(report(args.model, dtype, rate, prompter, rows))


def build(name: str, args: argparse.Namespace, prompter: Prompter) -> Workload:
    if name == "flipflop":
        return workloads.flipflop_workload(args.questions)
    if name == "history":
        return workloads.history_workload(prompter, args.history_questions, args.history_tokens)
    return workloads.samples_workload(prompter, args.prompts, args.samples, 200)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own: once a thread has computed, its idle OpenMP threads slow any other's."""
    with ProcessPoolExecutor(1, get_context("spawn"), transformers.logging.disable_progress_bar) as process:
        return process.submit(function, *arguments).result()


def prompter_of(model: str) -> Prompter:
    return Prompter(transformers.AutoTokenizer.from_pretrained(model))


def time_engine(name: str, args: argparse.Namespace) -> Row:
    prompter = prompter_of(args.model)
    workload = build(name, args, prompter)
    seconds, calls = asyncio.run(workloads.run_engine(args.model, prompter, workload))
    progress(workload.title, "engine", Timing(seconds, []))
    return Row(workload.title, [seconds], calls)


def engine_prefill_rate(model: str) -> float:
    return asyncio.run(workloads.engine_prefill_rate(model, prompter_of(model)))


def time_llama_cpp(args: argparse.Namespace, model: Any, tokenizer: Any, rows: list[Row]) -> None:
    server = shutil.which(args.llama_server)
    if server is None or find_spec("gguf") is None:
        for row in rows:
            row.peers["llama.cpp"] = f"skipped: no {'gguf package' if server else 'llama-server'}"
        return
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "model.gguf")
        write_gguf(model, tokenizer, weights)
        for row in rows:
            row.peers["llama.cpp"] = run_llama_cpp(server, weights, row.calls, args.peer_limit * row.seconds)
            progress(row.title, "llama.cpp", row.peers["llama.cpp"])


def progress(title: str, contender: str, timing: Timing | str) -> None:
    print(f"{title}: {contender}: {shown(timing)}", file=sys.stderr, flush=True)


def shown(timing: Timing | str) -> str:
    return timing if isinstance(timing, str) else f"{timing.seconds:.1f} s"


def equal_replies(row: Row, texts: list[str]) -> str:
    if row.calls[0].temperature:
        return "sampled"
    equal = sum(
        ours.strip() == theirs.strip() for ours, theirs in zip(texts, row.generate.texts, strict=True)
    )
    return f"{equal} of {len(texts)} equal"


def cells(row: Row, prompter: Prompter, rate: float) -> list[str]:
    tokens = workloads.distinct_tokens(prompter, row.calls)
    return [
        row.title,
        f"{row.seconds:.1f} s ({min(row.times):.1f} to {max(row.times):.1f}; "
        f"{equal_replies(row, [call.reply.text for call in row.calls])})",
        f"{shown(row.generate)} (batches of {row.batch_size})",
        f"**{row.generate.seconds / row.seconds:.1f}×**",
        f"{tokens / rate:.1f} s ({tokens:,} tokens)",
        f"{row.seconds * rate / tokens:.2f}",
        *(
            peer if isinstance(peer, str) else f"{shown(peer)} ({equal_replies(row, peer.texts)})"
            for peer in row.peers.values()
        ),
    ]


def report(model: str, dtype: str, rate: float, prompter: Prompter, rows: list[Row]) -> str:
    header = [
        "Work",
        "Engine",
        "`generate`",
        "Speed-up",
        "Limit",
        "Engine / limit",
        "`generate_batch`",
        "llama.cpp",
    ]
    table = [header, ["---"] * len(header), *(cells(row, prompter, rate) for row in rows)]
    cpu = torch.cpu.get_capabilities().get("cpu_name", "an unnamed CPU")
    method = (
        f"{model} on {cpu} ({torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads), "
        f"torch {torch.__version__}, transformers {transformers.__version__}. The engine ran in "
        f"{choose_hardware('cpu').dtype}, transformers in {dtype} and llama.cpp in float16. Replies are "
        f"capped at {workloads.MAX_TOKENS} tokens, and compared with `generate`'s. Loading is not timed. The "
        f"limit is the distinct tokens at the best prefill rate, {rate:.0f} tokens a second."
    )
    return "\n".join(["| " + " | ".join(line) + " |" for line in table] + ["", method])


if __name__ == "__main__":
    main()
