import copy

import pytest
import torch
from torch import nn
from transformers.models.llama.modeling_llama import LlamaConfig, LlamaForCausalLM, LlamaMLP

from unflatter.errors import ModelError
from unflatter.models.local.packing import (
    FusedMLP,
    PackedLinear,
    TurnedOutput,
    fuse_mlp,
    pack_linears,
    turn_output,
)

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture
def mlp():
    torch.manual_seed(0)
    config = LlamaConfig(hidden_size=64, intermediate_size=96, mlp_bias=True)
    return LlamaMLP(config).requires_grad_(False)


def packed(module, **options):
    module = copy.deepcopy(module)
    pack_linears(module, **options)
    return module


def test_packed_and_fused_layers_give_the_same_numbers(mlp):
    rows, fused = torch.randn(1, 7, 64), fuse_mlp(packed(mlp))
    assert isinstance(fused, FusedMLP)
    torch.testing.assert_close(fused(rows), mlp(rows))


def test_no_weight_is_held_twice():
    model = nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 8, bias=False), nn.Linear(8, 10, bias=False))
    model[2].weight = model[0].weight
    pack_linears(model)
    assert isinstance(model[1], PackedLinear)
    assert [id(weight) for weight in model.parameters()] == [id(model[2].weight)]


@pytest.mark.parametrize("count", [1, 7])
def test_a_turned_output_layer_gives_the_same_numbers_from_the_shared_weights(count):
    config = LlamaConfig(vocab_size=50, hidden_size=64, num_hidden_layers=0, tie_word_embeddings=True)
    model, rows = LlamaForCausalLM(config).requires_grad_(False), torch.randn(1, count, 64)
    expected = model.lm_head(rows)
    turn_output(model)
    assert isinstance(model.lm_head, TurnedOutput)
    assert model.lm_head.weight is model.get_input_embeddings().weight
    torch.testing.assert_close(model.lm_head(rows), expected)


def test_int8_is_close_and_independent_of_batch_mates(mlp):
    rows, small = torch.randn(1, 7, 64), packed(mlp, int8=True)
    assert 1e-4 < (small(rows) - mlp(rows)).norm() / mlp(rows).norm() < 0.05
    torch.testing.assert_close(small(torch.cat([rows, 1000 * rows], 1))[:, :7], small(rows))


def test_int8_keeps_the_small_channels_beside_a_huge_one():
    torch.manual_seed(0)
    layer, rows = nn.Sequential(nn.Linear(256, 64, bias=False)).requires_grad_(False), torch.randn(16, 256)
    rows[:, 3] *= 100
    layer[0].weight[:, 3] = 0
    # Without the rotation, the error is about 0.2.
    assert (packed(layer, int8=True)(rows) - layer(rows)).norm() / layer(rows).norm() < 0.1


def test_without_the_private_operators_layers_stay_and_int8_is_refused(mlp, monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", lambda *_: torch.ops.mkldnn.gone)
    monkeypatch.setattr(torch.ops.onednn, "qlinear_prepack", lambda *_: torch.ops.onednn.gone)
    assert type(fuse_mlp(packed(mlp)).up_proj) is nn.Linear
    with pytest.raises(ModelError, match="int8"):
        packed(mlp, int8=True)
