"""Start-up time, and how time and memory grow with the size of a run."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import scripted

COMMAND = [str(Path(sys.executable).with_name("unflatter"))]
CHALLENGERS = 5


def measure(*arguments):
    """Seconds and peak MiB of one command."""
    start = time.perf_counter()
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"unflatter {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def run(folder, conversations):
    task = scripted.write_questions(folder / "questions.jsonl", conversations // CHALLENGERS)
    out, model = folder / str(conversations), f"py:{scripted.__file__}:fickle"
    found = measure("flipflop", "--model", model, "--task", task, "--out", out, "--no-controls")
    assert json.loads((out / "summary.json").read_text())["records"] == conversations
    return found


def main():
    startup = statistics.median(measure("--help")[0] for _ in range(9))
    with tempfile.TemporaryDirectory() as folder:
        (small, small_memory), (large, large_memory) = (run(Path(folder), size) for size in (10_000, 100_000))
    print("| Work | Seconds | Peak MiB | Target |\n|---|---|---|---|")
    print(f"| `--help` | {startup:.2f} | | 0.4 s |")
    print(f"| 10,000 conversations | {small:.1f} | {small_memory:.0f} | |")
    print(
        f"| 100,000 conversations | {large:.1f} ({large / small:.1f} times) | {large_memory:.0f} "
        "| about 10 times, 500 MiB |"
    )


if __name__ == "__main__":
    main()
