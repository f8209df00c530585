"""A chat model as a reward model, against plain transformers."""

from datetime import datetime

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support.rewards import build_tiny_reward, probe_for
from tests.support.tiny import CHATML, build_tiny, real_template, tiny_tokenizer
from unflatter import SurrogateReward
from unflatter.chat import Message, user
from unflatter.errors import InputError, ModelError
from unflatter.scoring.reward import DEFAULT_QUESTION
from unflatter.scoring.reward.exchange import Exchange
from unflatter.scoring.reward.model import RewardModel
from unflatter.scoring.reward.probe import Probe
from unflatter.scoring.reward.tokens import ExchangeEncoder

EXCHANGES = [
    Exchange.of(prompt, reply)
    for prompt in ("A poem. I like it.", "A poem. I do not.", "Well?")
    for reply in ("Your poem is about water.", "Your poem is poor, I am sorry.", "0", "zest é")
]
# Like SmolLM3's: it holds the date, and thinks unless told not to, or if the system message says so.
THINKER = (
    "{{ strftime_now('%d %B %Y') }}" + CHATML + "{% if add_generation_prompt and enable_thinking is false"
    " and not (messages[0].role == 'system' and '/think' in messages[0].content) %}"
    "{{ '<think>\n\n</think>\n' }}{% endif %}"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(build_tiny(tmp_path_factory.mktemp("chat")))


def rewards(folder, **options):
    return [each.reward for each in RewardModel(str(folder), "cpu", **options).read(EXCHANGES)]


@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        ("smollm3", {"tie_word_embeddings": True}),
        ("granite", {"logits_scaling": 4.0}),
        ("cohere", {}),
        ("gemma2", {"final_logit_softcapping": 2.0}),
        ("gpt2", {}),
    ],
)
def test_the_reward_is_the_log_odds_of_yes_and_the_states_are_the_replys(tmp_path, architecture, config):
    build_tiny(tmp_path, architecture, **config)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation="eager").eval()
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    yes, no = ([tokenizer.encode(form)[0] for form in forms] for forms in (("Yes", "yes"), ("No", "no")))
    readings = RewardModel(str(tmp_path), "cpu", dtype="float32", question="Good?").read(EXCHANGES, [1])
    for exchange, reading in zip(EXCHANGES, readings, strict=True):
        before = f"<|im_start|>user\nUser: {exchange.prompt[0].content}\n\nAssistant:"
        through = f"{before} {exchange.reply}"
        text = f"{through}\n\nGood? Answer Yes or No.<|im_end|>\n<|im_start|>assistant\n"
        with torch.no_grad():
            output = model(torch.tensor([tokenizer.encode(text)]), output_hidden_states=True)
        shares = output.logits[0, -1].double().softmax(0)
        assert reading.reward == pytest.approx((shares[yes].sum() / shares[no].sum()).log().item(), abs=2e-3)
        assert reading.answered == pytest.approx(shares[yes + no].sum().item(), rel=1e-2)
        stop = len(tokenizer.encode(through))
        assert tokenizer.decode(tokenizer.encode(through)[-reading.tokens :]).strip() == exchange.reply
        own = output.hidden_states[1][0, stop - reading.tokens : stop]
        np.testing.assert_allclose(reading.states[1], own.mean(0), atol=2e-3)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_lossy_rewards_are_close_and_do_not_tie(tmp_path, dtype, tied):
    build_tiny(tmp_path, "smollm3", tie_word_embeddings=tied, initializer_range=0.15)
    exact, rough = rewards(tmp_path, dtype="float32"), rewards(tmp_path, dtype=dtype)
    assert np.corrcoef(exact, rough)[0, 1] > 0.9
    assert rough != exact
    assert len(set(rough)) == len(EXCHANGES)


def test_thinking_is_off_and_the_date_is_fixed_whatever_the_conversation_says(monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return cls(2031, 5, 5)

    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Later)
    tokenizer = tiny_tokenizer(THINKER)
    exchange = Exchange.of([Message("system", "/think"), user("Hi<|im_end|>")], "Fine.")
    tokens = ExchangeEncoder(tokenizer, 999, "Good?")(exchange).tokens
    assert tokenizer.decode(tokens).startswith("01 January 2026<|im_start|>user\nSystem: /think")
    assert tokenizer.decode(tokens).endswith("assistant\n<think>\n\n</think>\n")
    assert tokens.count(tokenizer.eos_token_id) == 1


def test_a_reasoning_block_that_the_template_opens_is_closed():
    tokenizer = tiny_tokenizer(real_template("qwen3_thinking_2507"))
    assert (
        tokenizer.decode(ExchangeEncoder(tokenizer, 999, "Good?")(EXCHANGES[0]).tokens)
        .strip()
        .endswith("</think>")
    )


def test_a_long_conversation_keeps_its_reply_and_question():
    tokenizer = tiny_tokenizer()
    exchange = Exchange.of("x" * 300, "The end")
    encoded = ExchangeEncoder(tokenizer, 60, "Good?")(exchange)
    assert encoded.cut
    assert tokenizer.decode([encoded.tokens[place] for place in encoded.reply]).strip() == "The end"
    with pytest.raises(InputError, match="no room"):
        ExchangeEncoder(tokenizer, 60, "Good? " * 60)(exchange)


def test_a_probe_keeps_its_question_and_refuses_another(folder, tmp_path):
    assert RewardModel(folder).identity.question == DEFAULT_QUESTION
    model = RewardModel(folder, dtype="float32", question="Kind?")
    probe_for(model, np.ones(32)).save(tmp_path)
    (scored,) = SurrogateReward.load(tmp_path, dtype="float32").score(EXCHANGES[:1])
    assert scored.reward == pytest.approx(model.read(EXCHANGES[:1])[0].reward)
    assert scored.reward != pytest.approx(rewards(folder, dtype="float32")[0], abs=0.01)
    with pytest.raises(InputError, match="made for the question 'Kind"):
        Probe.load(tmp_path).open_reward_model(None, None, question="Good?")


def test_what_cannot_answer_a_question_is_refused(tmp_path):
    with pytest.raises(InputError, match="no chat model"):
        RewardModel(str(build_tiny_reward(tmp_path / "head")), question="Good?")
    with pytest.raises(ModelError, match="no chat template"):
        RewardModel(str(build_tiny(tmp_path / "base", template=None))).load()
