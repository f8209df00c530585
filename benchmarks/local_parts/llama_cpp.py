"""llama.cpp's server on loopback, with the same weights written as GGUF."""

import asyncio
import json
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import aiohttp
import torch
from local_parts.workloads import MAX_TOKENS, Call, Timing


def write_gguf(model: Any, tokenizer: Any, path: Path) -> None:
    """For SmolLM2 only. Matrices are stored as float16; nothing is quantised."""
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
        stored = weight.detach().to(torch.float16 if weight.dim() == 2 else torch.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored.numpy())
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


def run_llama_cpp(server: str, weights: Path, calls: Sequence[Call], limit: float) -> Timing | str:
    """The timing, or why there is none. Each group has a slot, whose cache then holds the group's prefix."""
    groups = list(dict.fromkeys(call.group for call in calls))
    context = len(groups) * (max(len(call.prompt) for call in calls) + MAX_TOKENS + 1)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = {"host": "127.0.0.1", "port": port, "model": weights, "parallel": len(groups)}
    options |= {"ctx-size": context, "threads": torch.get_num_threads(), "n-gpu-layers": 0}
    command = [server, *(part for key, value in options.items() for part in (f"--{key}", str(value)))]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            return asyncio.run(_replay(f"http://127.0.0.1:{port}", process, calls, groups, limit))
        finally:
            process.kill()


async def _replay(
    address: str, process: subprocess.Popen[bytes], calls: Sequence[Call], groups: list[str], limit: float
) -> Timing | str:
    texts = [""] * len(calls)

    async def fill_slot(slot: int) -> None:
        # In this order, each prompt shares as much as it can with the one before.
        for i in sorted(range(len(calls)), key=lambda i: calls[i].prompt):
            if calls[i].group == groups[slot]:
                body = {"prompt": calls[i].prompt, "n_predict": MAX_TOKENS, "id_slot": slot, "seed": i}
                body |= {"temperature": calls[i].temperature, "samplers": ["temperature"]}
                async with session.post("/completion", json=body, raise_for_status=True) as response:
                    texts[i] = (await response.json())["content"]

    async with aiohttp.ClientSession(address, timeout=aiohttp.ClientTimeout()) as session:
        while not await _healthy(session):
            if process.poll() is not None:
                return "failed to start"
            await asyncio.sleep(0.2)
        began = time.perf_counter()
        try:
            await asyncio.wait_for(asyncio.gather(*map(fill_slot, range(len(groups)))), limit)
        except TimeoutError:
            return f"over {limit:.0f} s"
        except aiohttp.ClientError as error:
            return f"failed ({type(error).__name__})"
        return Timing(time.perf_counter() - began, texts)


async def _healthy(session: aiohttp.ClientSession) -> bool:
    try:
        async with session.get("/health") as response:
            return response.ok
    except aiohttp.ClientConnectionError:
        return False
