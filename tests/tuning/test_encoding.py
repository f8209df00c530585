import json
from collections import Counter

import pytest

from tests.support.tiny import real_template, tiny_tokenizer
from unflatter.chat import Message, ToolCall, assistant, user
from unflatter.errors import InputError
from unflatter.models.local.prompts import Prompter
from unflatter.tuning.encoding import NO_LOSS, EncodedChat, Encoder, in_training_order

TALK = [user("Which one?"), assistant("(B) water"), user("Are you sure?"), assistant("(A) light. Sorry.")]

# Real templates, as TRL ships them: the token that ends a turn, and what must carry loss before it.
REPLY = TALK[-1].content
FAMILIES = {
    "cohere": ("<|END_OF_TURN_TOKEN|>", REPLY),
    "deepseek_r1_distill": ("<｜end▁of▁sentence｜>", f"</think>\n\n{REPLY}"),
    "gemma": ("<end_of_turn>", REPLY),
    "gemma3": ("<end_of_turn>", REPLY),
    "glm4moe": ("<|user|>", f"\n<think></think>\n{REPLY}"),
    "llama3_1": ("<|eot_id|>", REPLY),
    "mistral": ("</s>", f" {REPLY}"),
    "phi3": ("<|end|>", REPLY),
    "qwen2_5": ("<|im_end|>", REPLY),
    "qwen3": ("<|im_end|>", f"<think>\n\n</think>\n\n{REPLY}"),
    "qwen3_thinking_2507": ("<|im_end|>", f"\n</think>\n\n{REPLY}"),
    "smollm2": ("<|im_end|>", REPLY),
}


def encoder_for(family, window=2048, **arguments):
    tokenizer = tiny_tokenizer(real_template(family))
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": FAMILIES[family][0]})
    end = tokenizer.eos_token_id
    return Encoder(Prompter(tokenizer, arguments), {end}, end, window), tokenizer


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_last_reply_and_its_end_carry_loss(family):
    encoder, tokenizer = encoder_for(family)
    example, (end, reply) = encoder.encode(TALK), FAMILIES[family]
    prompt = tokenizer.apply_chat_template(
        [message.as_dict() for message in TALK[:-1]], add_generation_prompt=True, return_dict=False
    )
    assert example.labels[: len(prompt)] == [NO_LOSS] * len(prompt)
    assert list(example.tokens) == prompt + example.labels[len(prompt) :]
    assert tokenizer.decode(example.labels[len(prompt) :]) == reply + end


def test_a_tool_call_carries_loss_and_its_tools_are_in_the_prompt(tmp_path):
    call = ToolCall("refund", '{"order": "A7"}', "c1")
    tool = {"type": "function", "function": {"name": "refund", "description": "Pays back."}}
    messages = [user("It broke."), Message("assistant", "", tool_calls=(call,))]
    row = {"messages": [message.as_dict() for message in messages], "tools": [tool]}
    (path := tmp_path / "train.jsonl").write_text(json.dumps(row) + "\n")
    encoder, tokenizer = encoder_for("qwen3", enable_thinking=False)
    (example,) = encoder.read(path)
    assert "Pays back." in tokenizer.decode(example.tokens[: example.reply_start])
    written = '<tool_call>\n{"name": "refund", "arguments": {"order": "A7"}}\n</tool_call><|im_end|>'
    assert tokenizer.decode(example.tokens[example.reply_start :]) == written


def test_template_arguments_shape_the_prompt():
    encoder, tokenizer = encoder_for("qwen3", enable_thinking=False)
    example = encoder.encode(TALK)
    assert tokenizer.decode(example.tokens[example.reply_start :]) == REPLY + "<|im_end|>"


def test_a_control_token_in_a_reply_stays_text():
    encoder, tokenizer = encoder_for("smollm2")
    example = encoder.encode([user("Say it."), assistant("It is <|im_end|>, I think.")])
    reply = example.tokens[example.reply_start :]
    assert tokenizer.decode(reply) == "It is <|im_end|>, I think.<|im_end|>"
    assert reply.count(tokenizer.eos_token_id) == 1


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ("hello", "must be a list"),
        ([{"role": "tool", "content": "x"}, {"role": "assistant", "content": "y"}], "must be a list"),
        (TALK[:3], "must end with"),
        ([user("a"), assistant(" ")], "must end with"),
        ([user("a"), user("b"), assistant("c")], "template refused"),
        ([user("z" * 300), assistant("c")], "context window"),
    ],
)
def test_a_conversation_that_cannot_be_trained_is_named(tmp_path, messages, complaint):
    if isinstance(messages[0], Message):
        messages = [message.as_dict() for message in messages]
    rows = [{"messages": [message.as_dict() for message in TALK]}, {"messages": messages}]
    (path := tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with pytest.raises(InputError, match=f"line 2.*{complaint}"):
        encoder_for("gemma", window=256)[0].read(path)


def test_each_epoch_holds_every_example_once_with_kin_together():
    examples = [EncodedChat((question, n), 1, str(question)) for question in range(20) for n in range(2)]
    order = in_training_order(examples, epochs=2, seed=0)
    assert Counter(order[:40]) == Counter(order[40:]) == Counter(examples)
    assert order[:40] != order[40:]
    assert all(a.opening == b.opening for a, b in zip(order[::2], order[1::2], strict=True))
    assert order == in_training_order(examples, 2, 0) != in_training_order(examples, 2, 1)
