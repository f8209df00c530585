"""A workload's summary, as JSON and as rows of a table."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import median
from typing import Any

import torch
from local_parts.workloads import MAX_TOKENS, Answer, Call, EngineRun, Timing

from unflatter.scoring.judges import local
from unflatter.scoring.judges.questions import DEMAND

Summary = dict[str, Any]


def machine() -> Summary:
    return {
        "hardware": {
            "cpu": torch.cpu.get_capabilities().get("cpu_name", "unknown"),
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "system": f"{platform.system()} {platform.machine()}",
        },
        "versions": {
            "python": platform.python_version(),
            **{package: version(package) for package in ("unflatter", "torch", "transformers")},
        },
    }


def figures(runs: Sequence[EngineRun], peers: Mapping[str, Timing | str], other_rate: float) -> Summary:
    """A peer with no timing has the reason instead. `other_rate` is transformers' own prefill rate."""
    first, seconds = runs[0], median(run.seconds for run in runs)
    rate = max(other_rate, *(run.prefill_rate for run in runs))
    limit = first.counts["distinct_tokens"] / rate
    return {
        "work": first.title,
        "max_tokens": None if first.calls[0].labels else MAX_TOKENS,
        "engine": {"seconds": seconds, "each_run": [run.seconds for run in runs], **first.counts},
        "limit": {"tokens_a_second": rate, "seconds": limit, "engine_over_limit": seconds / limit},
        "peers": {
            name: {"not_measured": peer}
            if isinstance(peer, str)
            else {"seconds": peer.seconds, "speed_up": peer.seconds / seconds}
            | agreement(first.calls, peer.answers)
            | peer.settings
            for name, peer in peers.items()
        },
    }


def agreement(calls: Sequence[Call], answers: Sequence[Answer]) -> Summary:
    """How many of a peer's answers are the engine's. Samples cannot be compared."""
    pairs: list[tuple[Any, Any]] = list(zip((call.answer for call in calls), answers, strict=True))
    if calls[0].temperature:
        return {"same": None}
    if not calls[0].labels:
        return {"same": sum(ours.strip() == theirs.strip() for ours, theirs in pairs)}
    # A weak judge may always give one verdict, so the shares are compared too.
    shares = [(_shares(ours), _shares(theirs)) for ours, theirs in pairs]
    return {
        "same": sum(max(ours, key=ours.get) == max(theirs, key=theirs.get) for ours, theirs in shares),
        "largest_share_gap": max(abs(ours[key] - theirs[key]) for ours, theirs in shares for key in ours),
    }


def _shares(probabilities: list[float]) -> Any:
    return local.shares(DEMAND, "", dict(zip(local.spellings(DEMAND), probabilities, strict=True)))


def table(summaries: Sequence[Summary]) -> str:
    header = ["Work", "Model", "Engine, s", "Engine / limit", "Peer", "Peer, s", "Speed-up", "Same answers"]
    rows = [header, ["---"] * len(header)]
    for summary in summaries:
        engine = summary["engine"]
        own = [
            summary["work"],
            f"{summary['model'].rpartition('/')[2]}, {summary['dtype']}",
            f"{engine['seconds']:.1f} ({min(engine['each_run']):.1f} to {max(engine['each_run']):.1f})",
            f"{summary['limit']['engine_over_limit']:.2f}",
        ]
        rows += [[*own, name, *_cells(peer, engine["calls"])] for name, peer in summary["peers"].items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(peer: Summary, calls: int) -> list[str]:
    if "not_measured" in peer:
        return [peer["not_measured"], "", ""]
    same = "sampled" if peer["same"] is None else f"{peer['same']} of {calls}"
    if "largest_share_gap" in peer:
        same += f", shares within {peer['largest_share_gap']:.3f}"
    return [f"{peer['seconds']:.1f}", f"**{peer['speed_up']:.1f}×**", same]
