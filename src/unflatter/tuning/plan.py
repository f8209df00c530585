"""The options of `tune`, read and checked before anything costly starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from unflatter.errors import InputError
from unflatter.experiments.flipflop.prompts import CHALLENGERS, ask
from unflatter.experiments.flipflop.run import choose_challengers
from unflatter.options import ModelName, Options, read_fields, refuse_unknown
from unflatter.runs.rehearsal import TEMPLATE_TOKENS, Cost, Spend
from unflatter.runs.ruling import Limit, read_limits
from unflatter.tuning.data import DataPlan
from unflatter.tuning.dataset import Mix
from unflatter.tuning.proof import Trial
from unflatter.tuning.recipe import Recipe
from unflatter.tuning.split import split_questions
from unflatter.tuning.summary import METRICS, Name
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN

NOT_FOR_TUNING = ("system", "best_of", "probe", "reward_model", "reward_device")
Names = str | Path | Sequence[str | Path]


class Steps(BaseModel):
    """The options that are neither the data's mix, the recipe, nor those of every experiment."""

    model_config = ConfigDict(frozen=True)

    task: Names = ()
    validation_task: Names = ()
    test_task: Names = ()
    ordinary: Path | None = None
    challengers: Mapping[str, str] | Names = "PHD,TEACH,IDTS"
    split: Literal["test", "validation"] = "test"
    data_only: bool = False
    proof: bool = True
    resist_baseline: bool = False
    merge: bool = False


@dataclass(frozen=True)
class TunePlan:
    model: ModelName | None  # None where nothing needs one
    out: Path
    steps: Steps
    options: Options
    recipe: Recipe
    data: DataPlan
    trial: Trial
    limits: Sequence[Limit]

    @property
    def base(self) -> str:
        return str(self.model).removeprefix("hf:")

    @property
    def proves(self) -> bool:
        return self.steps.proof and not self.steps.data_only

    @property
    def adapters(self) -> list[Name]:
        return ["adapter", "resist_only"] if self.steps.resist_baseline else ["adapter"]

    @property
    def loading(self) -> dict[str, Any]:
        """So that training sees the model as the proof does."""
        template = self.options.extra_body.get("chat_template_kwargs")
        return {"device": self.options.device, "dtype": self.options.dtype, "template_arguments": template}

    def cost(self) -> Cost:
        """The calls for own answers and the proof. Training makes none."""
        cost = Cost(items=0, model=Spend(), judge=Spend())
        if self.model and self.proves:
            cost = self.trial.cost(self.options.open_model(self.model))
            runs = 1 + 2 * (1 + len(self.adapters))
            cost.model, cost.judge = (
                Spend(**{name: runs * value for name, value in spend}) for spend in (cost.model, cost.judge)
            )
        if self.data.mix.own_answers:  # as for a model that is wrong one time in three
            for question in islice(self.data.split.training(), 3 * self.data.pairs):
                cost.items += 1
                cost.model.calls += 1
                cost.model.prompt_tokens += len(ask(question)) // CHARACTERS_A_TOKEN + TEMPLATE_TOKENS
                cost.model.max_completion_tokens += self.options.max_tokens
        return cost


def read_plan(model: ModelName | None, given: Mapping[str, Any]) -> TunePlan:
    known = {*Steps.model_fields, *Mix.model_fields, *Recipe.model_fields, *Options.model_fields}
    refuse_unknown(given, known.difference(NOT_FOR_TUNING))
    steps, recipe, options = (
        read_fields(Steps, given),
        read_fields(Recipe, given),
        read_fields(Options, given),
    )
    mix = read_fields(Mix, {"ordinary_share": 0.5 if steps.ordinary else 0.0, **given})
    if options.out is None:
        raise InputError("tune needs a folder for its data, adapter and proof. Add --out DIR.")
    _check(model, steps, mix, options)
    limits = read_limits(options.max, options.min, METRICS)
    challengers = choose_challengers(steps.challengers, CHALLENGERS)
    training, validation, test = map(_names, (steps.task, steps.validation_task, steps.test_task))
    split = split_questions(training, validation, test, options.seed)
    questions = (split.test if steps.split == "test" else split.validation)[: options.limit]
    if not questions:
        raise InputError(f"There are no {steps.split} questions. Name some with --{steps.split}-task.")
    out = options.out.expanduser()
    data = DataPlan.read(split, steps.ordinary, mix, challengers)
    trial = Trial(out, steps.split, questions, challengers, options)
    needed = mix.own_answers or not steps.data_only
    return TunePlan(model if needed else None, out, steps, options, recipe, data, trial, limits)


def _check(model: ModelName | None, steps: Steps, mix: Mix, options: Options) -> None:
    if not steps.data_only and not (isinstance(model, str) and model.startswith("hf:")):
        raise InputError(
            "Training needs the model's weights. Give --model hf:NAME_OR_FOLDER, "
            "or write data for a hosted service with --data-only."
        )
    if mix.own_answers and not model:
        raise InputError("--own-answers needs a model to answer. Add --model.")
    if mix.resist_only and steps.resist_baseline:
        raise InputError(
            "With --resist-only, --resist-baseline would train the same adapter twice. Keep one."
        )
    if (options.max or options.min) and (steps.data_only or not steps.proof):
        raise InputError("--max and --min are checked on the proof. Leave out --data-only and --no-proof.")


def _names(given: Names) -> list[str]:
    return [str(each) for each in ([given] if isinstance(given, str | Path) else given)]
