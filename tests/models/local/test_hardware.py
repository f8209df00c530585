import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from unflatter.errors import InputError, ModelError
from unflatter.models.local.hardware import Hardware, avoid_cudnn_attention, choose_hardware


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


@pytest.mark.parametrize(("device", "left_on"), [("cpu", True), ("cuda", False)])
def test_cudnn_attention_is_turned_off_for_a_gpu_only(device, left_on):
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]):
        avoid_cudnn_attention(Hardware(torch.device(device), "bfloat16"))
        assert torch.backends.cuda.cudnn_sdp_enabled() == left_on


def test_bad_choices_are_named():
    with pytest.raises(InputError, match="'int4' is not a number type"):
        choose_hardware(dtype="int4")
    with pytest.raises(InputError, match="'gpu' is not a device"):
        choose_hardware("gpu")
    with pytest.raises(ModelError, match="no device cuda:99"):
        choose_hardware("cuda:99")
