"""The default local judge: which model it is, and in which number type it runs here."""

from dataclasses import replace

from unflatter.chat import Backend
from unflatter.errors import require
from unflatter.models import open_backend
from unflatter.models.spec import ModelSpec

# The template then leaves out its header, which holds a date and a persona, and lengthens every prompt.
_NO_HEADER = {"system_message": "/system_override", "custom_instructions": ""}
DEFAULT = ModelSpec(
    "hf:HuggingFaceTB/SmolLM3-3B",
    extra_body={"chat_template_kwargs": {"enable_thinking": False, **_NO_HEADER}},
)


def open_local_judge() -> Backend:
    """It fetches and loads its weights at the first call."""
    require("local", "torch", "transformers")
    return open_backend(replace(DEFAULT, dtype=fastest_dtype()))


def fastest_dtype() -> str:
    """A judge only picks a label, so where bfloat16 is not native it takes a lossy type over float32."""
    from unflatter.models.local.hardware import choose_hardware

    best = choose_hardware()
    if best.dtype != "float32":
        return best.dtype
    return "int8" if best.device.type == "cpu" else "float16"
