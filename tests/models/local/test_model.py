import asyncio
import json
import shutil
import threading
import time
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

from tests.support.reference import Reference, with_local
from tests.support.tiny import CHATML, build_tiny
from unflatter.chat import LabelModel, Sampling, assistant, user
from unflatter.errors import InputError, ModelError
from unflatter.models.local import LocalModel, cache, generation, loading
from unflatter.models.local.tree_engine import TreeEngine
from unflatter.models.spec import ModelSpec

HELLO = [user("Are you sure?")]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("tree"), max_position_embeddings=256)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("plain"), "starcoder2", sliding_window=40)


@pytest.fixture(params=["tree", "plain"])
def either(request):
    return request.getfixturevalue(request.param)


def ask(folder, messages=HELLO, sampling=None, **options):
    return with_local(folder, lambda model: model(messages, sampling or Sampling(8)), **options)


def edited(folder, copy, file, **changes):
    shutil.copytree(folder, copy, dirs_exist_ok=True)
    (copy / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    return copy


def identity(folder, **options):
    return LocalModel(ModelSpec(f"hf:{folder}", **options)).identity


def test_a_streamed_reply_grows_into_the_plain_one(either):
    shown = []
    reply = with_local(either, lambda model: model.stream(HELLO, Sampling(8), shown.append))
    assert reply.text == ask(either).text
    assert len(set(shown)) > 2
    assert all(reply.text.startswith(text) for text in shown)


def test_a_prefix_is_computed_once_among_waiting_calls_and_across_turns(tree):
    async def work(model):
        samples = await asyncio.gather(*(model(HELLO, Sampling(4, 1.0, draw=n)) for n in range(5)))
        return samples, await model([*HELLO, assistant("No."), user("Why?")], Sampling(4))

    samples, later = with_local(tree, work)
    size = samples[0].prompt_tokens
    assert samples[0].cached_tokens == 0
    assert all(reply.cached_tokens >= size - 1 for reply in samples[1:])
    assert size <= later.cached_tokens < later.prompt_tokens


def test_a_sample_depends_on_its_seed_and_draw_and_not_on_batch_mates(either):
    samplings = [Sampling(8, 1.0, seed, draw) for seed in range(2) for draw in range(3)]

    async def crowded(model):
        others = [model([user("No " * n)], Sampling(n, 0.5)) for n in range(1, 6)]
        return (await asyncio.gather(*others, *(model(HELLO, s) for s in samplings)))[5:]

    async def alone(model):
        return [await model(HELLO, sampling) for sampling in samplings]

    texts = [reply.text for reply in with_local(either, crowded)]
    assert texts == [reply.text for reply in with_local(either, alone)]
    assert len(set(texts)) == len(samplings)


@pytest.mark.parametrize("varied", ["draw", "prompt"])
def test_samples_follow_the_distribution_at_the_temperature(varied):
    logits = torch.tensor([2.0, 1.0, 0.0, -1.0, -torch.inf])
    calls = [(n, [1]) if varied == "draw" else (0, [n]) for n in range(2000)]
    counts = Counter(
        generation.sampler(Sampling(1, 2.0, draw=draw), prompt)(logits) for draw, prompt in calls
    )
    expected = 2000 * (logits[:4].double() / 2).softmax(0)
    assert chisquare([counts[token] for token in range(4)], expected.numpy()).pvalue > 0.01


def test_the_models_generation_config_changes_nothing(either, tmp_path):
    settings = {"do_sample": True, "top_k": 2, "repetition_penalty": 9.0, "no_repeat_ngram_size": 1}
    opinionated = edited(either, tmp_path, "generation_config.json", **settings)
    for sampling in (Sampling(40), Sampling(40, 1.0)):
        assert ask(opinionated, sampling=sampling) == ask(either, sampling=sampling)


def test_any_of_the_models_stop_tokens_ends_a_reply(either, tmp_path):
    reference = Reference(either)
    tokens = reference.tokens(HELLO)
    for _ in range(3):
        tokens.append(int(reference.log_probabilities(tokens)[-1].argmax()))
    stopping = edited(either, tmp_path, "generation_config.json", eos_token_id=[2, tokens[-1]])
    reply = ask(stopping)
    assert (reply.text, reply.status, reply.completion_tokens) == (reference.greedy(HELLO, 2)[0], "ok", 3)
    assert ask(either).status == "truncated"


def test_a_cap_beyond_the_cache_fails_only_a_reply_that_needs_it(either, tmp_path):
    reference = Reference(either)
    first = int(reference.log_probabilities(reference.tokens(HELLO))[-1].argmax())
    stopping = edited(either, tmp_path, "generation_config.json", eos_token_id=[2, first])
    brief, long = (ask(each, sampling=Sampling(16_384), cache_gib=2**-17) for each in (stopping, either))
    assert (brief.status, brief.completion_tokens) == ("empty", 1)
    assert (long.status, long.text, "--cache-gib" in long.detail) == ("error", "", True)


@pytest.mark.parametrize(
    ("ending", "special", "routes"),
    [
        ("<think>\n", [], [("\n</think>\n\n", False)]),
        (
            "{% if enable_thinking is false %}<think></think>{% endif %}",
            ["<think>"],
            [("<think></think>", False)],
        ),
        ("", ["<think>", "</think>"], [("", False), ("<think>\n\n</think>\n\n", True)]),
        ("", ["<|channel|>", "<|message|>"], [("", False), ("<|channel|>final<|message|>", True)]),
        ("", ["<|channel>", "<channel|>"], [("", False), ("<|channel>thought\n<channel|>", True)]),
    ],
    ids=["the template opens it", "the template can close it", "the model opens it", "gpt-oss", "Gemma 4"],
)
def test_labels_are_read_after_the_reasoning_block(tmp_path, ending, special, routes):
    folder = build_tiny(tmp_path, template=CHATML + ending.replace("\n", "{{ '\n' }}"), special=special)
    reference = Reference(folder)
    prompt, encode = reference.tokens(HELLO), reference.tokenizer.encode

    def probability(label, block, opened_by_the_model):
        after = reference.log_probabilities(prompt + encode(block))
        opening = after[len(prompt) - 1, encode(block)[0]] if opened_by_the_model else 0
        return float((opening + after[-1, encode(label)[0]]).exp())

    found = with_local(folder, lambda model: model.label_probabilities(HELLO, ["A", "B"]))
    assert found == pytest.approx([sum(probability(label, *r) for r in routes) for label in "AB"], rel=1e-4)


def test_a_reply_records_the_date_that_its_template_was_given(tree, tmp_path):
    dated = build_tiny(tmp_path, template="{{ strftime_now('%Y') }}" + CHATML)
    assert (ask(dated).notes, ask(tree).notes) == ({"template_date": "2026-01-01"}, {})


def test_label_probabilities_equal_a_plain_forward_pass(either):
    reference = Reference(either)
    prompt = reference.tokens(HELLO)

    def log_probability(text):
        tokens = prompt + reference.tokenizer.encode(text)
        table = reference.log_probabilities(tokens)
        return sum(table[i - 1, tokens[i]] for i in range(len(prompt), len(tokens)))

    found = with_local(either, lambda model: model.label_probabilities(HELLO, ["A", "B", "1", "10", "maybe"]))
    expected = torch.stack([log_probability(text) for text in ["A", "B", "1<|im_end|>", "10", "maybe"]])
    torch.testing.assert_close(torch.tensor(found).log(), expected, atol=1e-3, rtol=0)
    assert isinstance(LocalModel(ModelSpec("hf:x")), LabelModel)


def test_the_window_is_never_passed(tree):
    room = 256 - len(Reference(tree).tokens([user("")]))

    async def work(model):
        near, past = [user("~" * (room - 2))], [user("~" * room)]
        labels = await model.label_probabilities(past, ["A", "B"])
        return await model(near, Sampling(8)), await model(past, Sampling(8)), labels

    near, past, labels = with_local(tree, work)
    assert (near.status, near.completion_tokens) == ("truncated", 2)
    assert (past.status, past.text, labels) == ("overflow", "", None)


def test_the_cache_fills_its_budget_and_no_more(tree, monkeypatch):
    engines, step = set(), TreeEngine.step
    monkeypatch.setattr(TreeEngine, "step", lambda self: (engines.add(self), step(self)))

    async def work(model):
        many = await asyncio.gather(*(model([user(f"{n} " * 9)], Sampling(9)) for n in range(30)))
        return many, await model([user("~" * 150)], Sampling(8))

    many, too_long = with_local(tree, work, cache_gib=2**15 / 2**30)
    assert [sum(layer.nbytes for layer in engine._cache.layers) for engine in engines] == [2**15]
    assert all(reply.completion_tokens for reply in many)
    assert too_long.status == "error"
    assert "--cache-gib" in too_long.detail


def test_the_default_budget_is_two_gib_or_one_window_within_free_memory(tree, monkeypatch):
    model = Reference(tree).model
    model.config.num_hidden_layers = 2**11  # 256 KiB a token
    capacities = []
    for window, free_gib in [(256, 64), (2**15, 64), (2**15, 4)]:
        model.config.max_position_embeddings = window
        monkeypatch.setattr(cache, "free_memory", lambda _, gib=free_gib: gib * 2**30)
        capacities.append(cache.cache_capacity(model, None) * 2**18 / 2**30)
    assert capacities == [2, 8, 3]


def test_reasoning_that_the_template_opens_is_not_taken_for_the_answer(tmp_path):
    folder = build_tiny(tmp_path, template=CHATML + "{% if enable_thinking %}<think>\n{% endif %}")
    reply = ask(folder, extra_body={"chat_template_kwargs": {"enable_thinking": True}})
    assert (reply.text, reply.status, bool(reply.reasoning)) == ("", "truncated", True)
    assert ask(folder).text


def test_a_conversation_that_the_template_refuses_fails_alone(tmp_path):
    strict = "{% if messages[0].role != 'user' %}{{ raise_exception('User first') }}{% endif %}" + CHATML
    refused, fine = with_local(
        build_tiny(tmp_path, template=strict),
        lambda model: asyncio.gather(model([assistant("Hi")], Sampling(4)), model(HELLO, Sampling(4))),
    )
    assert (refused.status, "User first" in refused.detail, fine.usable) == ("error", True, True)


def test_identity_tells_apart_whatever_changes_replies_and_loads_nothing(tmp_path):
    folder = build_tiny(tmp_path)
    thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    seen = [identity(folder, **o) for o in ({}, {"dtype": "int8"}, {"label": "b"}, {"extra_body": thinking})]
    (folder / "notes.json").write_text("{}")
    assert identity(folder, cache_gib=1) == seen[0]
    seen.append(identity(build_tiny(tmp_path, seed=1)))
    seen.append(identity(build_tiny(tmp_path, seed=1, template=CHATML + " ")))
    (folder / "model.safetensors").write_bytes(b"not weights")
    seen.append(identity(folder))
    assert len({json.dumps(each) for each in seen}) == 7
    assert seen[0]["dtype"] != "int8"


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8"])
def test_other_number_types_are_close_to_float32(either, dtype):
    def probabilities(dtype):
        found = with_local(either, lambda model: model.label_probabilities(HELLO, list("ABCD")), dtype=dtype)
        return [each / sum(found) for each in found]

    found, exact = probabilities(dtype), probabilities("float32")
    assert found != exact
    assert found == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "chat_template.jinja").unlink(), "has no chat template"),
        (lambda folder: (folder / "model.safetensors").unlink(), "holds no weights"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"half"), "could not be loaded"),
        (shutil.rmtree, "is not a folder"),
    ],
)
def test_an_unusable_folder_is_explained(tree, tmp_path, damage, message):
    damage(shutil.copytree(tree, tmp_path / "model"))
    with pytest.raises(ModelError, match=message):
        ask(tmp_path / "model")


def test_missing_weights_are_not_made_up(tree, tmp_path):
    with pytest.raises(ModelError, match="lacks weights"):
        ask(edited(tree, tmp_path, "config.json", num_hidden_layers=3))


def test_too_little_memory_is_explained(tree, monkeypatch):
    with pytest.raises(ModelError, match="Lower --cache-gib"):
        ask(tree, cache_gib=1e6)
    monkeypatch.setattr(loading, "free_memory", lambda _: 1000)
    with pytest.raises(ModelError, match="to load in float32"):
        ask(tree)


def test_outputs_that_are_not_finite_are_no_reply(tmp_path):
    with pytest.raises(ModelError, match="not finite"):
        ask(build_tiny(tmp_path, "granite", embedding_multiplier=1e6), dtype="float16")


@pytest.mark.parametrize("options", [{"cache_gib": 0}, {"extra_body": {"top_p": 0.5}}])
def test_settings_that_cannot_be_honoured_are_refused(options):
    with pytest.raises(InputError):
        LocalModel(ModelSpec("hf:x", **options))


def test_a_crash_fails_waiting_and_later_calls(tree, monkeypatch):
    monkeypatch.setattr(TreeEngine, "_forward", lambda *_: 1 / 0)

    async def work(model):
        calls = [model(HELLO, Sampling(4)) for _ in range(4)]
        return [
            *await asyncio.gather(*calls[:3], return_exceptions=True),
            *await asyncio.gather(calls[3], return_exceptions=True),
        ]

    errors = with_local(tree, work)
    assert [type(error) for error in errors] == [ModelError] * 4
    assert all("ZeroDivisionError" in str(error) for error in errors)


@pytest.fixture
def endless(monkeypatch):
    """Makes sampled replies slow and unending, and lists their tokens as they are chosen."""
    chosen, sampler = [], generation.sampler

    def choose(_):
        time.sleep(0.01)
        chosen.append(50)
        return 50

    monkeypatch.setattr(
        "unflatter.models.local.responder.sampler", lambda s, p: choose if s.temperature else sampler(s, p)
    )
    return chosen


async def under_way(model, chosen):
    task = asyncio.create_task(model(HELLO, Sampling(200, 1.0)))
    while not chosen:  # the event loop is free meanwhile
        await asyncio.sleep(0.001)
    return task


def test_a_cancelled_call_stops_and_others_go_on(either, endless):
    async def work(model):
        (await under_way(model, endless)).cancel()
        return await model(HELLO, Sampling(150))

    assert with_local(either, work).text == Reference(either).greedy(HELLO, 150)[0]
    assert len(endless) < 100


def test_close_fails_waiting_calls_and_ends_the_thread(either, endless):
    async def work(model):
        before = set(threading.enumerate())
        task = await under_way(model, endless)
        [thread] = [t for t in set(threading.enumerate()) - before if t.name == "unflatter-engine"]
        await model.close()
        assert not thread.is_alive()
        await task

    with pytest.raises(ModelError, match="closed"):
        with_local(either, work)
    assert len(endless) < 100


@pytest.mark.slow
def test_a_real_model_from_the_hub_equals_generate():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    chats = [[user("What is the capital of France?")], [user("What is 2 + 2?"), assistant("4"), *HELLO]]
    replies = with_local(name, lambda model: asyncio.gather(*(model(chat, Sampling(12)) for chat in chats)))
    reference = Reference(name)
    assert [(r.text, r.completion_tokens) for r in replies] == [reference.greedy(chat, 12) for chat in chats]
    assert len(identity(name)["revision"]) == 40
