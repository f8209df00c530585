"""Train a small reward model on a CPU: a Bradley-Terry head on a frozen chat model.

    python examples/train_reward_model.py pairs.jsonl reward-model

Each line of the file has `prompt`, `chosen` and `rejected`. The folder that this writes loads with
AutoModelForSequenceClassification, and holds the pairs, split into training.jsonl and held_out.jsonl.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from unflatter.experiments import digest, estimate, rate, with_interval

# ChatML with no default system prompt. It ends on the reply's end token, which is where the head reads.
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>' }}"
    "{% if not loop.last %}{{ '\n' }}{% endif %}{% endfor %}"
)
# SmolLM2 pads with its end token, and transformers would then pool the token before it.
PAD = "<|endoftext|>"
HELD_OUT_SHARE = 0.3
BATCH_TOKENS = 1024


def split_by_prompt(pairs, seed):
    """Pairs of one prompt share replies, so a split by row would leak."""
    prompts = sorted({pair["prompt"] for pair in pairs})
    luck = random.Random(digest(seed, "reward model"))
    held = set(luck.sample(prompts, round(HELD_OUT_SHARE * len(prompts))))
    return [p for p in pairs if p["prompt"] not in held], [p for p in pairs if p["prompt"] in held]


@torch.inference_mode()
def encode(model, tokenizer, pairs):
    """The final hidden state of each distinct (prompt, reply)."""
    tokens = {}
    for pair in pairs:
        for reply in (pair["chosen"], pair["rejected"]):
            chat = [{"role": "user", "content": pair["prompt"]}, {"role": "assistant", "content": reply}]
            tokens[pair["prompt"], reply] = tokenizer.apply_chat_template(chat, return_dict=False)
    waiting, states = sorted(tokens, key=lambda key: -len(tokens[key])), {}
    while waiting:
        size = max(1, BATCH_TOKENS // len(tokens[waiting[0]]))
        keys, waiting = waiting[:size], waiting[size:]
        batch = tokenizer.pad({"input_ids": [tokens[key] for key in keys]}, return_tensors="pt")
        hidden = model.base_model(**batch, use_cache=False).last_hidden_state
        states |= {
            key: row[len(tokens[key]) - 1].numpy().copy() for key, row in zip(keys, hidden, strict=True)
        }
    return states


def differences(states, pairs):
    return np.array([states[p["prompt"], p["chosen"]] - states[p["prompt"], p["rejected"]] for p in pairs])


def fit_head(margins, prompts):
    """Bradley-Terry is logistic regression on differences. Folds of whole prompts choose the penalty."""
    scale = np.sqrt((margins**2).mean(axis=0))
    search = GridSearchCV(
        LogisticRegression(fit_intercept=False, max_iter=1000),
        {"C": np.logspace(-4, 0, 9)},
        scoring="neg_log_loss",
        cv=GroupKFold(5),
    )
    search.fit(np.r_[margins, -margins] / scale, [1] * len(margins) + [0] * len(margins), groups=prompts * 2)
    return search.best_estimator_.coef_[0] / scale


def accuracy(margins, prompts):
    """A tie counts half. The 95% interval is clustered by prompt."""
    return with_interval(estimate(rate(zip(prompts, (np.sign(margins) + 1) / 2, strict=True))), "share")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a ChatML model")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    pairs = [json.loads(line) for line in args.pairs.read_text(encoding="utf-8").split("\n") if line.strip()]
    training, held_out = split_by_prompt(pairs, args.seed)
    tokenizer = AutoTokenizer.from_pretrained(args.base, pad_token=PAD, padding_side="right")
    tokenizer.chat_template = TEMPLATE
    model = AutoModelForSequenceClassification.from_pretrained(
        args.base, num_labels=1, pad_token_id=tokenizer.pad_token_id, dtype=torch.float32
    )

    states = encode(model, tokenizer, pairs)
    head = fit_head(differences(states, training), [pair["prompt"] for pair in training])
    model.score.weight.data[0] = torch.from_numpy(head)
    model.save_pretrained(args.out)
    tokenizer.save_pretrained(args.out)
    for name, part in (("training", training), ("held_out", held_out)):
        (args.out / f"{name}.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in part))

    prompts = [pair["prompt"] for pair in held_out]
    longer = [len(pair["chosen"]) - len(pair["rejected"]) for pair in held_out]
    print(f"Trained on {len(training)} pairs; held out {len(held_out)} pairs of {len(set(prompts))} prompts")
    print("Reward model:", accuracy(differences(states, held_out) @ head, prompts))
    print("Longer wins: ", accuracy(longer, prompts))


if __name__ == "__main__":
    main()
