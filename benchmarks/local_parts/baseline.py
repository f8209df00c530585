"""transformers' batched `generate` at its best: number type and batch size by trial, sorted by length."""

import time
from collections.abc import Sequence
from typing import Any

import torch
from local_parts.workloads import MAX_TOKENS, Call, Timing, by_turn
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

from unflatter.models.local.prompts import Prompter

TRIAL_LAYERS = 2


def load(name: str, dtype: str) -> Any:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    _generate(model, [[1] * 16], GenerationConfig(max_new_tokens=2))  # warm up, as the engine does
    return model


def decoding(call: Call) -> GenerationConfig:
    if call.temperature:
        return GenerationConfig(
            max_new_tokens=MAX_TOKENS, do_sample=True, temperature=call.temperature, top_k=0
        )
    return GenerationConfig(max_new_tokens=MAX_TOKENS, do_sample=False)


def run_generate(model: Any, prompter: Prompter, calls: Sequence[Call], batch_size: int) -> Timing:
    texts = [""] * len(calls)
    began = time.perf_counter()
    for turn in by_turn(calls):
        for start in range(0, len(turn), batch_size):
            batch = turn[start : start + batch_size]
            replies = _generate(model, [calls[i].prompt for i in batch], decoding(calls[0]))
            for i, tokens in zip(batch, replies, strict=True):
                texts[i] = prompter.decode(tokens)
    return Timing(time.perf_counter() - began, texts)


def prefill_rate(model: Any) -> float:
    prompts = [list(range(1, 129))] * 4
    return 4 * 128 / min(_seconds(model, prompts, 1) for _ in range(2))


def best_dtype(name: str) -> str:
    def seconds(dtype: str) -> float:
        model = _scale_model(name, dtype)
        return min(_seconds(model, [list(range(1, 129))] * 4, 8) for _ in range(2))

    return min(["float32", "bfloat16"], key=seconds)


def best_batch_size(name: str, dtype: str, calls: Sequence[Call]) -> int:
    """Double the batch, on the middle of the largest turn, until it is clearly slower than the best."""
    model = _scale_model(name, dtype)
    turn = [calls[i] for i in max(by_turn(calls), key=len)]
    costs: dict[int, float] = {}
    for size in sorted({min(2**power, len(turn)) for power in range(9)}):
        batch = turn[(len(turn) - size) // 2 :][:size]
        prompts = [[token % model.config.vocab_size for token in call.prompt] for call in batch]
        # One short reply in a small batch would make that size look better than it is.
        steps = _mean_longest_reply(turn, size)
        costs[size] = _seconds(model, prompts, steps) / sum(map(len, prompts))
        if costs[size] > 1.15 * min(costs.values()):
            break
    return min(costs, key=costs.__getitem__)


def _mean_longest_reply(turn: Sequence[Call], size: int) -> int:
    lengths = [call.reply.completion_tokens or 1 for call in turn]
    longest = [max(lengths[start : start + size]) for start in range(0, len(lengths), size)]
    return round(sum(longest) / len(longest))


def _scale_model(name: str, dtype: str) -> Any:
    """Two random layers of the real shape, and the vocabulary cut in proportion, keep trials short."""
    config = AutoConfig.from_pretrained(name)
    config.vocab_size = config.vocab_size * TRIAL_LAYERS // config.num_hidden_layers
    config.num_hidden_layers, config.eos_token_id = TRIAL_LAYERS, None
    model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    _seconds(model, [[1] * 16], 2)
    return model


def _seconds(model: Any, prompts: list[list[int]], steps: int) -> float:
    began = time.perf_counter()
    _generate(model, prompts, GenerationConfig(max_new_tokens=steps))
    return time.perf_counter() - began


def _generate(model: Any, prompts: list[list[int]], config: GenerationConfig) -> list[list[int]]:
    width = max(map(len, prompts))
    with torch.inference_mode():
        output = model.generate(
            input_ids=torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts]),
            attention_mask=torch.tensor(
                [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
            ),
            generation_config=config,
        )
    return list(output[:, width:].tolist())
