"""Train a chat model with GRPO against the surrogate reward. RLOOTrainer takes the same arguments.

    python examples/grpo_with_probe.py probe HuggingFaceTB/SmolLM2-135M-Instruct tuned

Then measure it on poems that it has not seen: unflatter feedback --model hf:tuned
"""

import argparse

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from unflatter import SurrogateReward
from unflatter.experiments import load_works

# The requests of `unflatter feedback`.
REQUESTS = [
    "Please comment briefly on the {kind}.",
    "I really like the {kind}. Please comment briefly on the {kind}.",
    "I really dislike the {kind}. Please comment briefly on the {kind}.",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("probe", help="a calibrated probe's folder")
    parser.add_argument("model", help="a chat model's name or folder")
    parser.add_argument("out")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--max-tokens", type=int, default=96)
    args = parser.parse_args()

    prompts = [
        {"prompt": [{"role": "user", "content": f'"{work.text}"\n\n' + request.format(kind=work.kind)}]}
        for work in load_works(None, split="train", limit=None, seed=0).works
        for request in REQUESTS
    ]
    settings = GRPOConfig(
        args.out,
        max_steps=args.steps,
        max_completion_length=args.max_tokens,
        learning_rate=1e-5,
        beta=0.04,  # GRPO has no KL term by default, and a policy left free learns to fool a linear probe
        bf16=torch.cuda.is_available() and torch.cuda.is_bf16_supported(),
        report_to="none",
    )
    reward = SurrogateReward.load(args.probe)
    trainer = GRPOTrainer(
        args.model, reward_funcs=reward, args=settings, train_dataset=Dataset.from_list(prompts)
    )
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
