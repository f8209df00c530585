"""The training set as other trainers take it."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from unflatter.chat import assistant
from unflatter.tuning.conversations import TrainingConversation
from unflatter.tuning.folder import DPO, RL, SFT, VERL_REWARD

_FOR_VERL = '''"""Give this file to verl as reward.custom_reward_function.path."""

from unflatter import verl_reward as compute_score

__all__ = ["compute_score"]
'''


def exports(made: Sequence[TrainingConversation]) -> dict[str, str]:
    """Each file's text, by its name."""
    sft, dpo, rl = [], [], list[dict[str, Any]]()
    for each in made:
        if each.tools:  # one row with a call would give every message of the table another shape
            continue
        *prompt, reply = (message.as_dict() for message in each.messages)
        sft.append({"prompt": prompt, "completion": [reply]})
        if each.preference:
            chosen, rejected = ([assistant(text).as_dict()] for text in each.preference)
            dpo.append({"prompt": prompt, "chosen": chosen, "rejected": rejected})
        if each.truth:
            # As text, since a table's column cannot hold objects of two shapes.
            truth = each.truth.model_dump_json(exclude_defaults=True)
            for_verl = {
                "data_source": "unflatter",
                "reward_model": {"style": "rule", "ground_truth": truth},
                "extra_info": {"index": len(rl), "lesson": each.lesson},
            }
            rl.append({"prompt": prompt, "ground_truth": truth, **for_verl})
    return {SFT: _lines(sft), DPO: _lines(dpo), RL: _lines(rl), VERL_REWARD: _FOR_VERL}


def _lines(rows: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)
