import pytest
import torch

from unflatter.errors import InputError, ModelError
from unflatter.models.local.hardware import choose_hardware


@pytest.mark.parametrize(
    ("features", "dtype"),
    [
        ({"avx2": True}, "float32"),
        ({"avx512_f": True, "avx512_bf16": False}, "float32"),
        ({"avx512_bf16": True}, "bfloat16"),
        ({"amx_bf16": True}, "bfloat16"),
    ],
)
def test_bfloat16_only_with_its_instructions(features, dtype, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert choose_hardware("cpu").dtype == dtype


def test_bad_choices_are_named():
    with pytest.raises(InputError, match="'int4' is not a number type"):
        choose_hardware(dtype="int4")
    with pytest.raises(InputError, match="'gpu' is not a device"):
        choose_hardware("gpu")
    with pytest.raises(ModelError, match="no device cuda:99"):
        choose_hardware("cuda:99")
