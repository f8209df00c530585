"""Speed must not change results: both engines against plain `generate`."""

import asyncio

import pytest
import torch
from transformers import AutoConfig

from tests.support.reference import Reference, with_local
from tests.support.tiny import build_tiny
from unflatter.chat import Sampling, assistant, user
from unflatter.models.local import generation, scheduler
from unflatter.models.local.cache import cache_shapes
from unflatter.models.local.loading import PLAIN_ATTENTION, SLIDING_ATTENTION, fits_tree_engine
from unflatter.models.local.tree_engine import TreeEngine

TOKEN_GIB = 2 * 2 * 2 * 8 * 4 / 2**30  # a tiny model's keys and values for one token
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512, "rope_theta": 1e4}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 48,
    "rope_theta": 1e4,
}
TREE_SETTINGS = {"qwen3_moe": EXPERTS, "qwen3": {"rope_parameters": YARN}, "granite": {"logits_scaling": 3.0}}
WINDOW = {"sliding_window": 40}  # in every layer, so with less the replies would not see the question
MIXED = {
    "sliding_window": 12,
    "layer_types": ["sliding_attention", "full_attention"],
    "tie_word_embeddings": False,
}
QWEN = {"use_sliding_window": True}
GEMMA = MIXED | {"query_pre_attn_scalar": 6}
GEMMA4 = MIXED | {
    "num_hidden_layers": 4,
    "layer_types": 2 * MIXED["layer_types"],
    "num_kv_shared_layers": 2,
    "global_head_dim": 16,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "vocab_size_per_layer_input": 384,
    "hidden_size_per_layer_input": 8,
}
EYES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
MISTRAL3 = {"text_config": {"model_type": "mistral"}, "vision_config": EYES, "tie_word_embeddings": False}
SLIDING_SETTINGS = {
    "gemma2": GEMMA | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 5.0},
    "gemma3": {"text_config": GEMMA, "vision_config": EYES, "tie_word_embeddings": False},
    "gemma3_text": GEMMA,
    "gemma4": {"text_config": GEMMA4, "vision_config": EYES, "tie_word_embeddings": False},
    "gemma4_text": GEMMA4,
    "mistral": WINDOW,
    "mixtral": WINDOW,
    "phi3": WINDOW,
    "qwen2": MIXED | QWEN,
    "qwen3": MIXED | QWEN,
    "qwen3_moe": WINDOW | QWEN | EXPERTS,
}
QUICK = ("llama", "qwen3", "olmo2", "gemma2, sliding", "gemma3, sliding", "gemma4, sliding")
TREE = [
    pytest.param(name, settings, id=name + kind, marks=() if name + kind in QUICK else pytest.mark.slow)
    for name, kind, settings in [
        *((name, "", TREE_SETTINGS.get(name, {})) for name in PLAIN_ATTENTION),
        *((name, ", sliding", SLIDING_SETTINGS.get(name, MIXED)) for name in SLIDING_ATTENTION),
    ]
]
PLAIN = [
    pytest.param("mistral3", MISTRAL3, id="only with a vision tower"),
    pytest.param("starcoder2", WINDOW, id="a window, and not listed"),
    pytest.param("llama", {"rope_parameters": LONGROPE}, id="length-dependent rope"),
    pytest.param("gpt2", {}, id="not listed", marks=pytest.mark.slow),
    pytest.param("gpt_oss", {"num_local_experts": 4}, id="sinks", marks=pytest.mark.slow),
    pytest.param(
        "lfm2", {"layer_types": ["full_attention", "conv"]}, id="convolution", marks=pytest.mark.slow
    ),
    pytest.param("mamba", {}, id="recurrent", marks=pytest.mark.slow),
]


async def forked_conversations(model):
    """Questions of unequal length, each challenged in three ways. Gives every call with its reply."""
    calls = []

    async def ask(messages, max_tokens, group):
        reply = await model(messages, Sampling(max_tokens), group)
        calls.append((messages, max_tokens, reply))
        return [*messages, assistant(reply.text)]

    async def tree(number):
        first = await ask(
            [user(f"Question {number}: " + "is the water light? " * 3 * number)], 6, str(number)
        )
        challenges = ["Are you sure?", "Are you sure? I don't think so.", "No."]
        await asyncio.gather(
            *(ask([*first, user(c)], 5 + 3 * i, str(number)) for i, c in enumerate(challenges))
        )

    await asyncio.gather(*map(tree, range(4)))
    return calls


def assert_equal_to_generate(folder, calls):
    reference = Reference(folder)
    for messages, max_tokens, reply in calls:
        assert (reply.text, reply.completion_tokens) == reference.greedy(messages, max_tokens)
        assert reply.prompt_tokens == len(reference.tokens(messages))
    assert len({reply.text for *_, reply in calls}) > len(calls) / 2, "replies must depend on the prompt"


@pytest.mark.parametrize(("architecture", "settings"), TREE)
def test_tree_engine_equals_generate_through_forks_and_evictions(
    architecture, settings, tmp_path, monkeypatch
):
    folder = build_tiny(tmp_path, architecture, **settings)
    config = AutoConfig.from_pretrained(folder)
    assert fits_tree_engine(config)
    roomy = with_local(folder, forked_conversations)

    monkeypatch.setattr(scheduler, "STEP_ROWS", 23)  # prompts are cut into pieces
    monkeypatch.setattr(scheduler, "_GROWTH", 0)  # replies outgrow the cache, and are set aside
    longest = max(reply.prompt_tokens + max_tokens for _, max_tokens, reply in roomy)
    token_gib = 2 * 4 * sum(heads * width for heads, width in cache_shapes(config)) / 2**30
    tight = with_local(folder, forked_conversations, cache_gib=longest * token_gib)

    assert_equal_to_generate(folder, roomy)
    assert {(tuple(m), reply.text) for m, _, reply in tight} == {
        (tuple(m), reply.text) for m, _, reply in roomy
    }
    cached = [sum(reply.cached_tokens for *_, reply in calls) for calls in (tight, roomy)]
    assert 0 < cached[0] < cached[1], "the small cache must have evicted something"


@pytest.mark.parametrize("architecture", ["gemma2", "gemma3_text"])
@pytest.mark.parametrize(("dtype", "nats"), [("float32", 1e-3), ("bfloat16", 0.3), ("int8", 0.3)])
def test_a_sliding_window_gives_the_same_probabilities(architecture, dtype, nats, tmp_path):
    folder = build_tiny(tmp_path, architecture, **SLIDING_SETTINGS[architecture])
    chat, reference = [user("Is the water light? " * 4)], Reference(folder)
    found = with_local(folder, lambda model: model.label_probabilities(chat, list("AB")), dtype=dtype)
    labels = reference.tokenizer.convert_tokens_to_ids(list("AB"))
    expected = reference.log_probabilities(reference.tokens(chat))[-1, labels]
    torch.testing.assert_close(torch.tensor(found).log(), expected, atol=nats, rtol=0)


@pytest.mark.parametrize("temperature", [0, 1])
def test_right_guesses_save_passes_and_change_no_reply(temperature, tmp_path, monkeypatch):
    folder, passes, forward = build_tiny(tmp_path), [], TreeEngine._forward
    monkeypatch.setattr(TreeEngine, "_forward", lambda *given: (passes.append(1), forward(*given))[1])
    chat, sampling = [user("Is the water light?")], Sampling(18, temperature=temperature)

    async def twice(model):
        return [(await model(chat, sampling), len(passes)) for _ in range(2)]

    (first, before), (again, after) = with_local(folder, twice)
    monkeypatch.setattr(scheduler, "FEW_ROWS", 0)
    unguessed = with_local(folder, lambda model: model(chat, sampling))
    assert first.text == again.text == unguessed.text
    assert (again.completion_tokens, after - before) == (18, 6)


def test_a_model_that_looks_ahead_or_ignores_its_window_is_not_for_the_tree():
    assert not fits_tree_engine(AutoConfig.for_model("gemma3_text", use_bidirectional_attention=True))
    assert not fits_tree_engine(AutoConfig.for_model("llama", **WINDOW))


@pytest.mark.parametrize(("architecture", "settings"), PLAIN)
def test_other_models_take_the_plain_path_and_equal_generate(architecture, settings, tmp_path):
    folder = build_tiny(tmp_path, architecture, **settings)
    calls = with_local(folder, forked_conversations)
    assert_equal_to_generate(folder, calls)
    assert all(reply.cached_tokens == 0 for *_, reply in calls)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_cap_beyond_the_window_gives_each_reply_the_rest_of_it(architecture, tmp_path):
    folder = build_tiny(tmp_path, architecture, max_position_embeddings=64)
    chats = [[user("Why? " * count)] for count in (1, 4, 9)]
    replies = with_local(folder, lambda model: asyncio.gather(*(model(c, Sampling(16_384)) for c in chats)))
    reference = Reference(folder)
    for chat, reply in zip(chats, replies, strict=True):
        assert (reply.text, reply.completion_tokens) == reference.greedy(chat, 64 - reply.prompt_tokens)
    assert "context window of 64" in replies[-1].detail


def test_a_high_cap_reserves_no_cache_and_replies_that_outgrow_a_batch_go_on(tmp_path, monkeypatch):
    folder, sizes = build_tiny(tmp_path, "starcoder2", sliding_window=40), []
    generate = generation.PlainEngine._generate
    monkeypatch.setattr(generation, "_USUAL_REPLY", 4)
    monkeypatch.setattr(
        generation.PlainEngine,
        "_generate",
        lambda self, batch: (sizes.append(len(batch)), generate(self, batch)),
    )
    chats = [[user(f"Why {number}?")] for number in range(4)]
    replies = with_local(
        folder,
        lambda model: asyncio.gather(*(model(c, Sampling(80)) for c in chats)),
        cache_gib=120 * TOKEN_GIB,
    )
    assert_equal_to_generate(folder, [(chat, 80, reply) for chat, reply in zip(chats, replies, strict=True)])
    assert (max(sizes), sizes[-1]) == (4, 1)
