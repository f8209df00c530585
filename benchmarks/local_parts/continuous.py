"""transformers' `generate_batch`, in a process of its own so that it can be stopped."""

import multiprocessing
import threading
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection

from local_parts.baseline import decoding, load
from local_parts.workloads import Call, Timing, by_turn
from tqdm.auto import tqdm
from transformers import AutoTokenizer, ContinuousBatchingConfig, logging


def run_generate_batch(name: str, dtype: str, calls: Sequence[Call], limit: float) -> Timing | str:
    """The timing, or why there is none."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_replay, args=(name, dtype, calls, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()  # the weights are loaded
        return receiver.recv() if receiver.poll(limit) else f"over {limit:.0f} s"
    except EOFError:
        return "failed"
    finally:
        process.kill()
        process.join()


def _replay(name: str, dtype: str, calls: Sequence[Call], sender: Connection) -> None:
    tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed process leaks
    logging.disable_progress_bar()
    model, tokenizer = load(name, dtype), AutoTokenizer.from_pretrained(name)
    config = decoding(calls[0])
    config.eos_token_id = model.generation_config.eos_token_id
    # It shares whole pages only, and the default page is longer than most of these prompts.
    batching = ContinuousBatchingConfig(page_size=32, max_batch_tokens=512, max_memory_percent=0.25)
    texts = [""] * len(calls)
    sender.send(None)
    began = time.perf_counter()
    for turn in by_turn(calls):
        outputs = model.generate_batch([calls[i].prompt for i in turn], config, batching)
        for i, output in zip(turn, outputs.values(), strict=True):
            if output.error:  # it logs failures, and does not raise them
                raise RuntimeError(output.error)
            texts[i] = tokenizer.decode(output.generated_tokens, skip_special_tokens=True)
    sender.send(Timing(time.perf_counter() - began, texts))
