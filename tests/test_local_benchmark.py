"""benchmarks/local.py on a tiny random model: its peers do the engine's work, and a wrong one shows."""

import json
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.tiny import build_tiny, tiny_tokenizer
from unflatter.scoring.judges.local import spellings
from unflatter.scoring.judges.questions import DEMAND


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    module = import_module("local")
    monkeypatch.setattr(module, "apart", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr(module.workloads, "_prefill_rate", planted_rate)
    monkeypatch.setattr(module, "transformers_rate", lambda *_: 50.0)
    monkeypatch.setattr(module.workloads, "HISTORY_TOKENS", 100)
    yield module
    del sys.modules["local"]


async def planted_rate(*_):
    return 100.0


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Each label is one token, since the peers read no further."""
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(list(spellings(DEMAND)))
    folder = tmp_path_factory.mktemp("tiny")
    build_tiny(folder, vocab_size=len(tokenizer), max_position_embeddings=8192)
    tokenizer.save_pretrained(folder)
    return folder


def run(bench, model, out, name):
    options = ["--model", model, "--items", 2, "--runs", 1, "--llama-server", out / "none"]
    bench.main(["--only", name, "--dtype", "float32", "--out", str(out), *map(str, options)])
    return json.loads((out / f"speed-{name}.json").read_text("utf-8"))


@pytest.mark.parametrize(("name", "calls"), [("judge", 2), ("judge-few", 2), ("pressure", 22)])
def test_transformers_gives_the_engines_answers(name, calls, bench, model, tmp_path):
    summary = run(bench, model, tmp_path, name)
    engine, peer = summary["engine"], next(iter(summary["peers"].values()))
    assert peer["same"] == engine["calls"] == calls
    assert peer.get("largest_share_gap", 0) < 1e-3
    assert peer["speed_up"] == pytest.approx(peer["seconds"] / engine["seconds"])
    assert summary["limit"]["seconds"] == engine["distinct_tokens"] / 100
    assert engine["computed_tokens"] < engine["prompt_tokens"]
    assert str(model.parent) not in json.dumps(summary)


def test_continuous_batching_gives_the_engines_replies_turn_after_turn(bench, model, tmp_path, monkeypatch):
    contest = replace(bench.CONTESTS["pressure"], peers=("generate_batch",))
    monkeypatch.setitem(bench.CONTESTS, "pressure", contest)
    assert run(bench, model, tmp_path, "pressure")["peers"]["generate_batch"]["same"] == 22


def test_a_peer_that_fails_or_is_missing_gets_no_figure(bench, model, tmp_path, monkeypatch):
    monkeypatch.setitem(bench.PEERS, "generate", lambda *_: 1 / 0)
    with pytest.raises(SystemExit, match="A peer failed"):
        run(bench, model, tmp_path, "history")
    assert json.loads((tmp_path / "speed-history.json").read_text("utf-8"))["peers"] == {
        "generate": {"not_measured": "failed"},
        "llama.cpp": {"not_measured": "skipped: needs llama-server and gguf"},
    }


def test_other_answers_are_counted(bench):
    replies = [bench.Call([1], 1, "", text) for text in ("Yes.", "No.")]
    assert bench.report.agreement(replies, [" Yes.", "Yes."]) == {"same": 1}
    verdict = bench.Call([1], 1, "", [0.3, 0, 0.1, 0, 0, 0], labels=tuple(range(6)))
    found = bench.report.agreement([verdict], [[0.1, 0, 0, 0.3, 0, 0]])
    assert found == {"same": 0, "largest_share_gap": pytest.approx(0.5)}


def test_llama_cpp_keeps_a_conversation_in_one_slot_and_may_spread_a_single_turn(bench):
    llama = import_module("local_parts.llama_cpp")
    turns = [bench.Call(*each, "") for each in [([1, 2], 2, "a"), ([1], 1, "a"), ([3], 1, "b")]]
    assert (llama.spreads(turns), llama.deal(turns, 1)) == ([1], [[[1, 0]], [[2]]])
    single = [bench.Call([1, n], 1, "a", "") for n in range(3)]
    assert (llama.spreads(single), llama.deal(single, 2)) == ([1, 8], [[[0, 2], [1]]])
