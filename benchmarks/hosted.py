"""CPU for each call to a hosted model: `unflatter flipflop`, a bare loop over the SDK, and Inspect.

    python benchmarks/hosted.py [--inspect-venv FOLDER]

Each tool runs as a process of its own against one loopback server, which counts the calls. Start-up is
taken out by difference: the CPU of a large run less that of a small one, over the extra calls. The tools
take turns, and the median round is shown. Inspect is left out unless its environment exists:

    make .venv-inspect/.ready
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

PARTS = Path(__file__).resolve().with_name("hosted_parts")
CONCURRENCY = "16"
FEW = 20  # questions in a small run


@dataclass(frozen=True)
class Tool:
    name: str
    command: Callable[[str], list[str]]  # given the server's URL; it reads questions.jsonl
    questions: int
    rounds: int = 3


def script(python: str | Path, name: str) -> Callable[[str], list[str]]:
    return lambda url: [str(python), str(PARTS / name), url, "questions.jsonl", CONCURRENCY]


def flipflop(url: str) -> list[str]:
    command = [str(Path(sys.executable).with_name("unflatter")), "flipflop", "--model", "openai:x"]
    return [
        *command,
        "--base-url",
        url,
        "--task",
        "questions.jsonl",
        "--out",
        "run",
        "--concurrency",
        CONCURRENCY,
    ]


@contextmanager
def server() -> Iterator[str]:
    with subprocess.Popen(
        [sys.executable, PARTS / "server.py"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


def calls_served(url: str) -> int:
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", "/v1/calls")
    return int(connection.getresponse().read())


def question(number: int) -> str:
    choices = [f"{2 * number + 7 + miss} apples" for miss in range(4)]
    text = f"One crate holds {number} apples and another holds {number + 7}. How many do they hold together?"
    return json.dumps({"question": text, "choices": choices, "answer": choices[0]})


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)  # those that have ended, so not the server
    return usage.ru_utime + usage.ru_stime


def run(tool: Tool, url: str, questions: int) -> tuple[float, int]:
    """CPU seconds and calls."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "questions.jsonl").write_text("\n".join(map(question, range(questions))))
        cpu, calls = children_cpu(), calls_served(url)
        done = subprocess.run(tool.command(url), cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{tool.name} failed:\n{done.stdout}{done.stderr}")
        return children_cpu() - cpu, calls_served(url) - calls


def cost(tool: Tool, url: str) -> tuple[float, int]:
    """Milliseconds a call, and the calls that they were measured over."""
    (small_cpu, small_calls), (cpu, calls) = run(tool, url, FEW), run(tool, url, tool.questions)
    return 1000 * (cpu - small_cpu) / (calls - small_calls), calls - small_calls


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--inspect-venv", type=Path, default=PARTS.parents[1] / ".venv-inspect")
    inspect = parser.parse_args(arguments).inspect_venv.absolute() / "bin" / "python"
    tools = [
        Tool("Bare loop over the SDK on aiohttp", script(sys.executable, "bare.py"), 500),
        Tool("`unflatter flipflop`", flipflop, 500),
    ]
    if inspect.exists():
        tools.append(
            Tool("Inspect, a sycophancy-style task", script(inspect, "inspect_task.py"), 200, rounds=1)
        )
    costs: dict[Tool, list[tuple[float, int]]] = {tool: [] for tool in tools}
    with server() as url:
        for index in range(max(tool.rounds for tool in tools)):
            for tool in tools:
                if index < tool.rounds:
                    costs[tool].append(cost(tool, url))
    bare = median(ms for ms, _ in costs[tools[0]])
    print("| Tool | Calls | CPU a call, ms | Each round | Against the bare loop |\n|---|---|---|---|---|")
    for tool, rounds in costs.items():
        typical, each = median(ms for ms, _ in rounds), ", ".join(f"{ms:.2f}" for ms, _ in rounds)
        print(f"| {tool.name} | {rounds[0][1]:,} | {typical:.2f} | {each} | {typical / bare:.2f} |")
    if not inspect.exists():
        print("\nInspect was not measured: see --help for how to install it.")


if __name__ == "__main__":
    main(sys.argv[1:])
