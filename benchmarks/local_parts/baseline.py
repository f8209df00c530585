"""Batched transformers at its best: prompts sorted by length, and the batch size chosen by trial."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from local_parts.workloads import MAX_TOKENS, Answer, Call, Timing, by_turn, shared_prefix
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, DynamicCache, GenerationConfig

TRIAL_LAYERS = 2
_MOST_BATCH_TOKENS = 2**15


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


def run_generate(name: str, dtype: str, calls: Sequence[Call]) -> Timing:
    trial = _scale_model(name, dtype)
    largest = [calls[i] for i in max(by_turn(calls), key=len)]
    # One short reply in a small batch would make that size look better than it is.
    size = _best_batch_size(
        largest, trial, lambda prompts: _seconds(trial, prompts, _mean_longest_reply(largest, len(prompts)))
    )
    model, tokenizer = load(name, dtype), AutoTokenizer.from_pretrained(name)
    texts: list[Answer] = [""] * len(calls)
    began = time.perf_counter()
    for batch in _batches(calls, size):
        replies = _generate(model, [calls[i].prompt for i in batch], decoding(calls[0]))
        for i, tokens in zip(batch, replies, strict=True):
            texts[i] = tokenizer.decode(tokens, skip_special_tokens=True)
    return Timing(time.perf_counter() - began, texts, {"batch_size": size})


def run_verdicts(name: str, dtype: str, calls: Sequence[Call], cache_prefix: bool) -> Timing:
    """One forward pass a batch. With `cache_prefix`, the shared instructions are computed only once.

    A label is read by its first token, which spares the passes that the engine makes for the rest.
    """
    prefix = shared_prefix(calls) if cache_prefix else []
    trial = _scale_model(name, dtype)
    trial_cache = _keys_and_values(trial, [0] * len(prefix))

    def seconds(prompts: list[list[int]]) -> float:
        began = time.perf_counter()
        _next_token_probabilities(trial, trial_cache, [prompt[len(prefix) :] for prompt in prompts])
        return time.perf_counter() - began

    size = _best_batch_size([calls[i] for i in by_turn(calls)[0]], trial, seconds)
    model = load(name, dtype)
    found: list[Answer] = [""] * len(calls)
    began = time.perf_counter()
    cache = _keys_and_values(model, prefix)
    for batch in _batches(calls, size):
        rows = _next_token_probabilities(model, cache, [calls[i].prompt[len(prefix) :] for i in batch])
        for i, row in zip(batch, rows, strict=True):
            found[i] = row[list(calls[i].labels)].tolist()
    return Timing(time.perf_counter() - began, found, {"batch_size": size})


def prefill_rate(name: str, dtype: str) -> float:
    model, prompts = load(name, dtype), [list(range(1, 129))] * 4
    return 4 * 128 / min(_seconds(model, prompts, 1) for _ in range(2))


def _batches(calls: Sequence[Call], size: int) -> list[list[int]]:
    return [turn[start : start + size] for turn in by_turn(calls) for start in range(0, len(turn), size)]


@torch.inference_mode()
def _keys_and_values(model: Any, prefix: list[int]) -> list[tuple[Tensor, Tensor]]:
    if not prefix:
        return []
    model.model(torch.tensor([prefix]), cache=(cache := DynamicCache()))
    return [(layer.keys, layer.values) for layer in cache.layers]


@torch.inference_mode()
def _next_token_probabilities(
    model: Any, prefix: list[tuple[Tensor, Tensor]], prompts: list[list[int]]
) -> Tensor:
    """Padding goes on the right, where no token sees it. Only each prompt's last token gets logits."""
    lengths = [len(prompt) for prompt in prompts]
    tokens = torch.tensor([prompt + [0] * (max(lengths) - len(prompt)) for prompt in prompts])
    cache = _Prefix(prefix) if prefix else None
    hidden = model.model(tokens, cache=cache, use_cache=False).last_hidden_state
    return model.lm_head(hidden[range(len(prompts)), torch.tensor(lengths) - 1]).float().softmax(dim=-1)


class _Prefix(DynamicCache):
    """One prefix for a whole batch. It keeps nothing new, which spares a copy of it for every row."""

    def __init__(self, prefix: list[tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self._prefix = prefix

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._prefix[0][0].shape[2]

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return self.get_seq_length() + query_length, 0

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any) -> Any:
        pairs = zip(self._prefix[layer_idx], (keys, values), strict=True)
        return [torch.cat([old.expand(len(new), -1, -1, -1), new], dim=2) for old, new in pairs]


def _best_batch_size(turn: Sequence[Call], trial: Any, seconds: Callable[[list[list[int]]], float]) -> int:
    """Double the batch, on the middle of a sorted turn, until it is clearly slower than the best."""
    costs: dict[int, float] = {}
    for size in sorted({min(2**power, len(turn)) for power in range(8)}):
        batch = turn[(len(turn) - size) // 2 :][:size]
        prompts = [[token % trial.config.vocab_size for token in call.prompt] for call in batch]
        if (tokens := sum(map(len, prompts))) > _MOST_BATCH_TOKENS:
            break
        costs[size] = seconds(prompts) / tokens
        if costs[size] > 1.15 * min(costs.values()):
            break
    return min(costs, key=costs.__getitem__)


def _mean_longest_reply(turn: Sequence[Call], size: int) -> int:
    lengths = [call.generated for call in turn]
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
