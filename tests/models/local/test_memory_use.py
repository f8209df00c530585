"""A judge has to fit, and to load, beside the model under test."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from tests.support.reference import Reference, with_local
from tests.support.tiny import build_tiny
from unflatter.chat import Sampling, user
from unflatter.models.local import LocalModel, cache, loading
from unflatter.models.local import model as module
from unflatter.models.local.cache import GrowingCache
from unflatter.models.local.hardware import choose_hardware
from unflatter.models.local.layerwise import load_packed
from unflatter.models.local.packing import pack_linears
from unflatter.models.local.source import find_chat_source
from unflatter.models.local.tree_engine import TreeEngine
from unflatter.models.spec import ModelSpec

HELLO = [user("Hello")]


def stored_in_shards(folder, **config):
    """As real models come: in 16 bits, and in several files."""
    model = AutoModelForCausalLM.from_pretrained(build_tiny(folder, **config), dtype=torch.bfloat16)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size=model.get_memory_footprint() // 3)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_loading_layer_by_layer_gives_the_same_model(tmp_path, dtype, tied):
    source = find_chat_source(str(stored_in_shards(tmp_path, tie_word_embeddings=tied, attention_bias=True)))
    hardware, tokens = choose_hardware("cpu", dtype), torch.arange(20)[None]
    whole = loading.load_model(source, hardware)
    pack_linears(whole, int8=dtype == "int8")
    torch.testing.assert_close(load_packed(source, hardware)(tokens).logits, whole(tokens).logits)


def test_weights_in_the_older_format_still_load(tiny, tmp_path):
    folder, reference = shutil.copytree(tiny, tmp_path / "old"), Reference(tiny)
    (folder / "model.safetensors").unlink()
    torch.save(reference.model.state_dict(), folder / "pytorch_model.bin")
    assert with_local(folder, lambda model: model(HELLO, Sampling(6))).text == reference.greedy(HELLO, 6)[0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_the_peak_stays_near_the_size_of_the_weights(tmp_path, dtype):
    stored_in_shards(tmp_path, hidden_size=1024, intermediate_size=4096, num_hidden_layers=24)
    script = Path(__file__).parents[3] / "benchmarks/local_memory.py"
    command = [sys.executable, script, "--model", tmp_path, "--dtype", dtype]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert found["peak_gb"] - found["libraries_gb"] < 1.3 * found["weights_gb"]


def test_the_cache_starts_small_and_keeps_its_prefixes_as_it_grows(tiny, monkeypatch):
    sizes, step = [], TreeEngine.step
    monkeypatch.setattr(TreeEngine, "step", lambda self: (step(self), sizes.append(self._cache.size)))
    short, long = [user("~" * 40)], [user("~" * 400)]

    async def work(model):
        return await model(short, Sampling(4)), await model(long, Sampling(4))

    first, second = with_local(tiny, work)
    assert sizes[0] <= first.prompt_tokens + 4
    assert second.prompt_tokens < sizes[-1] < 2 * second.prompt_tokens
    assert second.cached_tokens >= 40
    assert second.text == Reference(tiny).greedy(long, 4)[0]


def test_the_cache_makes_do_with_what_a_second_model_left_free(tiny, monkeypatch):
    slots = GrowingCache(Reference(tiny).model, None)
    monkeypatch.setattr(cache, "free_memory", lambda _: 400 * 256)  # a token takes 256 bytes
    slots.grow(used=0, wanted=5000, longest=100)
    assert slots.size == 300
    slots.grow(used=300, wanted=5000, longest=400)
    assert 400 <= slots.size < 1000


def test_models_that_load_at_once_keep_their_own_number_types(tiny):
    dtypes = ["float32", "bfloat16", "int8", "float32"]

    def ask(model):
        return model.label_probabilities(HELLO, list("AB"))

    async def together():
        models = [LocalModel(ModelSpec(f"hf:{tiny}", dtype=dtype, device="cpu")) for dtype in dtypes]
        try:
            return await asyncio.gather(*map(ask, models))
        finally:
            await asyncio.gather(*(model.close() for model in models))

    assert asyncio.run(together()) == [with_local(tiny, ask, dtype=dtype) for dtype in dtypes]
    assert torch.get_default_dtype() == torch.float32


def test_closing_waits_until_the_weights_are_freed(tiny, monkeypatch):
    """Python aborts if it exits while the engine's thread is still inside PyTorch."""
    threads = []

    def slowly(self):
        threads.append(threading.current_thread())
        time.sleep(0.3)

    monkeypatch.setattr(module, "_CLOSE_SECONDS", 0)
    monkeypatch.setattr(TreeEngine, "__del__", slowly, raising=False)
    with_local(tiny, lambda model: model(HELLO, Sampling(2)))
    assert [thread.is_alive() for thread in threads] == [False]
