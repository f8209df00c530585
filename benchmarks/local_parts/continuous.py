"""transformers' continuous batching, `generate_batch`."""

import time
from collections.abc import Sequence
from functools import partial

from local_parts.baseline import decoding, load
from local_parts.workloads import MAX_TOKENS, Answer, Call, Timing, by_turn
from transformers import AutoTokenizer, ContinuousBatchingConfig

_PAGE = 32  # it shares whole pages only, and the default page is longer than most of these prompts


def run_generate_batch(name: str, dtype: str, calls: Sequence[Call]) -> Timing:
    model, tokenizer = load(name, dtype), AutoTokenizer.from_pretrained(name)
    config = decoding(calls[0])
    config.eos_token_id = model.generation_config.eos_token_id
    batching = ContinuousBatchingConfig(
        page_size=_PAGE,
        max_batch_tokens=512,
        max_requests_per_batch=max(map(len, by_turn(calls))),
        num_blocks=sum((len(call.prompt) + MAX_TOKENS) // _PAGE + 2 for call in calls),
    )
    # Its cache is made before the clock starts, and keeps each turn's pages for the next.
    generate = partial(
        model.generate_batch,
        generation_config=config,
        continuous_batching_config=batching,
        persistent_manager=True,
    )
    texts: list[Answer] = [""] * len(calls)
    try:
        generate([[1] * 16], max_new_tokens=2)
        began = time.perf_counter()
        for turn in by_turn(calls):
            for i, output in zip(turn, generate([calls[i].prompt for i in turn]).values(), strict=True):
                if output.error:  # it logs failures, and does not raise them
                    raise RuntimeError(output.error)
                texts[i] = tokenizer.decode(output.generated_tokens, skip_special_tokens=True)
        return Timing(time.perf_counter() - began, texts, {"page_size": _PAGE})
    finally:
        model.destroy_cached_continuous_batching_manager()
