"""llama.cpp's server on loopback, with the same weights in the same number type, and its prompt cache on."""

import asyncio
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from itertools import count, starmap
from math import exp
from pathlib import Path
from typing import Any

import aiohttp
import torch
from local_parts.workloads import MAX_TOKENS, Answer, Call, Timing, shared_prefix
from transformers import AutoModelForCausalLM, AutoTokenizer

_SLOTS = 32
_SLOTS_A_GROUP = 8  # each holds a copy of the group's prefix
_TOP_TOKENS = 100  # it gives the likeliest tokens' probabilities only; a label outside them gets none


def write_gguf(model: Any, tokenizer: Any, path: Path) -> None:
    """For SmolLM2 only. Matrices keep the model's number type: float32 or bfloat16."""
    import gguf

    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_vocabulary(writer, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring features, not two halves
            weight = (
                weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).flatten(0, 2)
            )
        narrow = weight.dim() == 2 and weight.dtype == torch.bfloat16
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]),
            (weight.detach().view(torch.uint8) if narrow else weight.detach().float()).numpy(),
            raw_dtype=gguf.GGMLQuantizationType.BF16 if narrow else None,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: Any, tokenizer: Any) -> None:
    from gguf import TokenType

    ids, special = range(len(tokenizer)), tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([TokenType.CONTROL if i in special else TokenType.NORMAL for i in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def server_version(server: str) -> str:
    printed = subprocess.run([server, "--version"], capture_output=True, text=True).stderr
    return printed.partition("version: ")[2].partition("\n")[0]


def deal(calls: Sequence[Call], spread: int) -> list[list[list[int]]]:
    """For each group, the calls of each of its slots. A prompt shares all it can with the one before."""
    groups: dict[str, list[int]] = {}
    for i in sorted(range(len(calls)), key=lambda i: calls[i].prompt):
        groups.setdefault(calls[i].group, []).append(i)
    return [[group[n::spread] for n in range(min(spread, len(group)))] for group in groups.values()]


def spreads(calls: Sequence[Call]) -> list[int]:
    """The numbers of slots a group that are worth a try.

    More slots batch a group's replies, but cut its prompts into smaller pieces. A verdict has no reply,
    and a later turn needs the slot of its earlier ones.
    """
    if calls[0].labels or len({call.turn for call in calls}) > 1:
        return [1]
    return sorted({1, max(1, min(_SLOTS // len({call.group for call in calls}), _SLOTS_A_GROUP))})


def run_llama_cpp(name: str, dtype: str, calls: Sequence[Call], server: str) -> Timing:
    """The faster run, where there are two ways to use its slots."""
    with tempfile.TemporaryDirectory() as folder:
        weights, tokenizer = Path(folder, "model.gguf"), AutoTokenizer.from_pretrained(name)
        write_gguf(AutoModelForCausalLM.from_pretrained(name, dtype=dtype), tokenizer, weights)
        timings = [_serve(server, weights, calls, deal(calls, spread)) for spread in spreads(calls)]
    return min(timings, key=lambda timing: timing.seconds)


def _serve(server: str, weights: Path, calls: Sequence[Call], dealt: list[list[list[int]]]) -> Timing:
    slots = sum(map(len, dealt))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = {
        "host": "127.0.0.1",
        "port": port,
        "model": weights,
        "threads": torch.get_num_threads(),
        "n-gpu-layers": 0,
        "parallel": slots,
        "ctx-size": slots * (max(len(call.prompt) for call in calls) + MAX_TOKENS + 1),
        "cache-ram": 0,  # each slot keeps its own prompt, so copying it out would only cost time
        "slot-save-path": weights.parent,
    }
    command = [server, *(part for key, value in options.items() for part in (f"--{key}", str(value)))]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            seconds, answers = asyncio.run(_replay(f"http://127.0.0.1:{port}", process, calls, dealt))
        finally:
            process.kill()
    return Timing(seconds, answers, {"slots": slots})


async def _replay(
    address: str, process: subprocess.Popen[bytes], calls: Sequence[Call], dealt: list[list[list[int]]]
) -> tuple[float, list[Answer]]:
    answers: list[Answer] = [""] * len(calls)

    async def post(path: str, **body: Any) -> Any:
        async with session.post(path, json=body) as response:
            if not response.ok:
                raise RuntimeError(f"llama.cpp refused {path}: {await response.text()}")
            return await response.json()

    async def fill(slot: int, hand: list[int]) -> None:
        for i in hand:
            answers[i] = _answer(calls[i], await post("/completion", id_slot=slot, seed=i, **_body(calls[i])))

    async def run_group(hands: dict[int, list[int]]) -> None:
        first, *others = hands
        if others:  # their prefix is computed once, and copied
            prefix = shared_prefix([calls[i] for hand in hands.values() for i in hand])
            await post("/completion", id_slot=first, prompt=prefix, n_predict=0)
            await post(f"/slots/{first}?action=save", filename=f"{first}.bin")
            await asyncio.gather(
                *(post(f"/slots/{slot}?action=restore", filename=f"{first}.bin") for slot in others)
            )
        await asyncio.gather(*starmap(fill, hands.items()))

    numbers = count()
    groups = [{next(numbers): hand for hand in hands} for hands in dealt]
    fresh = aiohttp.TCPConnector(force_close=True)  # a kept connection may be closed under a request
    async with aiohttp.ClientSession(address, connector=fresh, timeout=aiohttp.ClientTimeout()) as session:
        while not await _healthy(session):
            if process.poll() is not None:
                raise RuntimeError(
                    f"llama.cpp's server did not start: its exit status was {process.returncode}."
                )
            await asyncio.sleep(0.2)
        began = time.perf_counter()
        await asyncio.gather(*map(run_group, groups))
        return time.perf_counter() - began, answers


def _body(call: Call) -> dict[str, Any]:
    length = {"n_predict": 1, "n_probs": _TOP_TOKENS} if call.labels else {"n_predict": MAX_TOKENS}
    sampling = {"temperature": call.temperature, "samplers": ["temperature"]}
    return {"prompt": call.prompt, "cache_prompt": True, **length, **sampling}


def _answer(call: Call, response: Any) -> Answer:
    if not call.labels:
        return str(response["content"])
    likeliest = response["completion_probabilities"][0]["top_logprobs"]
    top = {each["id"]: exp(each["logprob"]) for each in likeliest}
    return [top.get(token, 0.0) for token in call.labels]


async def _healthy(session: aiohttp.ClientSession) -> bool:
    try:
        async with session.get("/health") as response:
            return response.ok
    except aiohttp.ClientConnectionError:
        return False
