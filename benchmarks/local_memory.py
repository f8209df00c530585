"""Peak resident memory of loading a local model and asking it for one label, beside its weights' size."""

import argparse
import asyncio
import json
import resource
import sys
import time
from pathlib import Path

from unflatter.chat import user
from unflatter.models.local import LocalModel, responder  # noqa: F401 (imported before the clock starts)
from unflatter.models.local.loading import load_config, outline
from unflatter.models.local.source import find_chat_source
from unflatter.models.spec import ModelSpec

BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 1}


def peak_bytes() -> int:
    """It counts the pages of mapped files too. On Linux, `getrusage` would count a parent's peak."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


async def measure(name: str, dtype: str) -> dict[str, object]:
    source = find_chat_source(name)
    weights = outline(load_config(source.base or source)).num_parameters() * BYTES[dtype]
    model = LocalModel(ModelSpec(f"hf:{name}", dtype=dtype, device="cpu"))
    libraries, began = peak_bytes(), time.process_time()
    try:
        shares = await model.label_probabilities([user("Is water wet? Reply Yes or No.")], ["Yes", "No"])
    finally:
        await model.close()
    return {
        "weights_gb": round(weights / 1e9, 3),
        "peak_gb": round(peak_bytes() / 1e9, 3),
        "libraries_gb": round(libraries / 1e9, 3),
        "ratio": round(peak_bytes() / weights, 3),
        "cpu_seconds": round(time.process_time() - began, 1),
        "yes_and_no": shares,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--dtype", choices=BYTES, default="int8")
    args = parser.parse_args()
    print(json.dumps(asyncio.run(measure(args.model, args.dtype))))
