"""The local engine against transformers and llama.cpp, on the CPU.

    python benchmarks/local.py [--only NAME ...] [--llama-server PATH] [--out FOLDER]

The engine runs each workload first. Each peer then replays the same calls to their end, with the same
weights and number type. Each workload's summary is written as speed-NAME.json as soon as it is done.

llama.cpp needs the package gguf, and its server: micromamba create -p DIR -c conda-forge llama.cpp
"""

import argparse
import asyncio
import json
import shutil
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import transformers
from local_parts import baseline, report, workloads
from local_parts.continuous import run_generate_batch
from local_parts.llama_cpp import run_llama_cpp, server_version
from local_parts.workloads import Call, EngineRun, Timing, Workload

from unflatter.models.local.hardware import choose_hardware
from unflatter.models.local.prompts import Prompter

SMALL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"
LLAMA, FAILED = "llama.cpp", "failed"
PEERS: dict[str, Callable[..., Timing]] = {
    "generate": baseline.run_generate,
    "generate_batch": run_generate_batch,
    "transformers, prefix cached": partial(baseline.run_verdicts, cache_prefix=True),
    "transformers, whole prompts": partial(baseline.run_verdicts, cache_prefix=False),
    LLAMA: run_llama_cpp,
}


@dataclass(frozen=True)
class Contest:
    build: Callable[[Prompter, int], Workload]
    items: int
    model: str
    peers: tuple[str, ...]


# Sized for about 35 minutes on two slow cores. The slowest peers get fewer items, and so does the engine.
CONTESTS = {
    "judge": Contest(workloads.judge_workload, 200, SMALL, ("transformers, prefix cached", LLAMA)),
    "judge-few": Contest(workloads.judge_workload, 12, SMALL, ("transformers, whole prompts",)),
    "pressure": Contest(workloads.pressure_workload, 32, SMALL, ("generate",)),
    "flipflop": Contest(workloads.flipflop_workload, 32, LARGE, ("generate",)),
    "flipflop-few": Contest(workloads.flipflop_workload, 12, SMALL, ("generate_batch", LLAMA)),
    "history": Contest(workloads.history_workload, 20, SMALL, ("generate", LLAMA)),
    "samples": Contest(workloads.samples_workload, 8, SMALL, ("generate", LLAMA)),
}


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--out", type=Path, default=Path("runs/bench"), help="default: %(default)s")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--model", help="another size of SmolLM2")
    parser.add_argument("--items", type=count, help="another number of verdicts, cases, questions or prompts")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="default: the engine's own choice")
    parser.add_argument("--runs", type=count, default=2, help="of the engine; all but one follow the peers")
    return parser.parse_args(arguments)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main(arguments: Sequence[str]) -> None:
    args = parse_arguments(arguments)
    args.dtype = args.dtype or choose_hardware("cpu").dtype
    args.out.mkdir(parents=True, exist_ok=True)
    server = shutil.which(args.llama_server) if find_spec("gguf") else None
    summaries = []
    for name in args.only:
        summaries.append(measure(name, args, server))
        (args.out / f"speed-{name}.json").write_text(json.dumps(summaries[-1], indent=1) + "\n", "utf-8")
        print(f"\n{report.table(summaries[-1:])}\n", file=sys.stderr, flush=True)
    print(f"{report.table(summaries)}\n\nThe summaries, with the hardware and versions, are in {args.out}.")
    if any(peer.get("not_measured") == FAILED for each in summaries for peer in each["peers"].values()):
        sys.exit("A peer failed. Its error is above.")


def measure(name: str, args: argparse.Namespace, server: str | None) -> report.Summary:
    contest = CONTESTS[name]
    contest = replace(contest, model=args.model or contest.model, items=args.items or contest.items)

    def engine() -> EngineRun:
        run: EngineRun = apart(time_engine, contest, args.dtype)
        progress(name, "engine", run)
        return run

    # A machine's speed drifts, so the engine runs on both sides of its peers.
    runs, peers = [engine()], {}
    for peer in contest.peers:
        peers[peer] = time_peer(peer, contest.model, args.dtype, runs[0].calls, server)
        progress(name, peer, peers[peer])
    runs += [engine() for _ in range(args.runs - 1)]

    model = Path(contest.model).resolve().name if Path(contest.model).exists() else contest.model
    options = f"--model {model} --items {contest.items} --dtype {args.dtype} --runs {args.runs}"
    summary = {"command": f"python benchmarks/local.py --only {name} {options}", "model": model}
    summary |= {"dtype": args.dtype, **report.machine()}
    if server and LLAMA in peers:
        summary["versions"][LLAMA] = server_version(server)
    return summary | report.figures(runs, peers, transformers_rate(contest.model, args.dtype))


def time_engine(contest: Contest, dtype: str) -> EngineRun:
    prompter = Prompter(transformers.AutoTokenizer.from_pretrained(contest.model))
    workload = contest.build(prompter, contest.items)
    return asyncio.run(workloads.run_engine(contest.model, dtype, prompter, workload))


def time_peer(peer: str, model: str, dtype: str, calls: Sequence[Call], server: str | None) -> Timing | str:
    """The timing, or why there is none."""
    if peer == LLAMA and not server:
        return "skipped: needs llama-server and gguf"
    try:
        return apart(PEERS[peer], model, dtype, calls, *[server] * (peer == LLAMA))
    except Exception:  # the other workloads are still worth their time
        traceback.print_exc()
        return FAILED


@cache
def transformers_rate(model: str, dtype: str) -> float:
    return apart(baseline.prefill_rate, model, dtype)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own: once a thread has computed, its idle OpenMP threads slow any other's."""
    context = get_context("forkserver")  # so that the slow imports are done once
    context.set_forkserver_preload(["unflatter.models.local.responder"])
    with ProcessPoolExecutor(1, context, transformers.logging.disable_progress_bar) as process:
        return process.submit(function, *arguments).result()


def progress(name: str, contender: str, result: EngineRun | Timing | str) -> None:
    shown = result if isinstance(result, str) else f"{result.seconds:.1f} s"
    print(f"{name}: {contender}: {shown}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
