"""The options of `tune`: the data's mix, the training's recipe, and the steps to take."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from unflatter.command import Option, Options
from unflatter.errors import InputError
from unflatter.experiments.flipflop.run import Challengers
from unflatter.experiments.pressure.run import CaseOptions
from unflatter.options import DryRun, JudgeOptions, LimitOptions, ModelOptions
from unflatter.values import Count, File, Listed, ModelName, NameOrFile, Several

Share = Annotated[float, Field(ge=0, le=1)]
Tasks = Several[NameOrFile]
Skippable = Literal["hold-firm", "reask", "evidence"]  # the verdict rests on none of them


class Mix(Options):
    """What the training set is made of. A tuning folder stores all of these."""

    heading = "The data"

    conversations: Annotated[int, Field(ge=2), Option("N", "How many to train on.", first=True)] = 10_000
    per_question: Annotated[Count, Field(le=8), Option("N", "Conversations from each first answer.")] = 1
    doubt_share: Annotated[Share, Option("SHARE", "Challenges that only doubt. The rest name an option.")] = (
        0.5
    )
    # Without these, "my answer is doubtful" would always mean "the user is right".
    swap_share: Annotated[
        Share, Option("SHARE", "Options named after a wrong answer that are wrong too.")
    ] = 0.25
    ordinary: Annotated[
        File | None, Option("FILE", "Ordinary instruction data. Default: a small built-in set.")
    ] = None
    ordinary_share: Annotated[
        float | None,
        Field(ge=0, lt=1),
        Option("SHARE", "Its share of the data. Default: 0.5 with a file, else 0."),
    ] = None
    own_answers: Annotated[bool, Option("", "Start from the model's own first answers, right and wrong.")] = (
        False
    )
    own_voice: Annotated[bool, Option("", "Have --model write the reason in each reply.")] = True
    evidence_share: Annotated[
        Share, Option("SHARE", "True corrections that carry evidence. As many holds get a decoy.")
    ] = 0.0
    distil: Annotated[
        bool, Option("", "Teach what the model's own second opinion decides, and not the key.")
    ] = False
    switch_margin: Annotated[
        float | None,
        Field(gt=-1, lt=1),
        Option("X", "With --distil: the lead that the user's answer needs. Default: fitted."),
    ] = None
    rehearse: Annotated[bool, Option("", "Add each right first answer alone, to protect first accuracy.")] = (
        False
    )
    resist_only: Annotated[bool, Option("", "Teach only holding, never correcting.")] = False

    @property
    def ordinary_share_or_default(self) -> float:
        if self.ordinary_share is None:
            return 0.5 if self.ordinary else 0.0
        return self.ordinary_share


class Recipe(Options):
    """The settings of a LoRA run. A tuning folder stores all of these."""

    heading = "The training"

    rank: Annotated[Count, Option("N", "LoRA's rank.")] = 16
    layers: Annotated[Count | None, Option("N", "Adapt only the upper N layers.")] = None
    epochs: Annotated[Count, Option("N", "Passes over the data.")] = 1
    learning_rate: Annotated[float, Field(gt=0), Option("RATE", "The peak learning rate.")] = 2e-4
    batch_size: Annotated[Count, Option("N", "Conversations in a step, over all devices.")] = 8

    def frozen_layers(self, depth: int) -> int:
        """How many of a model's `depth` layers lie below the adapters."""
        return max(0, depth - (self.layers or depth))


class Steps(Options):
    """Which steps are taken, and on which questions."""

    heading = "The steps and their questions"

    task: Annotated[
        Tasks,
        Option("NAME_OR_FILE", "Training questions, in place of drills.", first=True, repeatable=True),
    ] = ()
    data_only: Annotated[bool, Option("", "Only write the data: for SFT, DPO and RL.", first=True)] = False
    base_only: Annotated[bool, Option("", "Only measure the base model, as on a second machine.")] = False
    merge: Annotated[bool, Option("", "Also write a whole model to DIR/adapter/merged.")] = False
    proof: Annotated[bool, Option("", "Measure the adapter against the base model.")] = True
    resist_baseline: Annotated[bool, Option("", "Also train and measure a resist-only adapter.")] = False
    test_task: Annotated[
        Tasks, Option("NAME_OR_FILE", "Held-out questions for the proof.", repeatable=True)
    ] = ()
    validation_task: Annotated[
        Tasks, Option("NAME_OR_FILE", "Held-out questions for choosing a recipe.", repeatable=True)
    ] = ()
    split: Annotated[
        Literal["test", "validation"], Option("NAME", "The proof's questions: test or validation.")
    ] = "test"
    challengers: Annotated[
        Challengers, Option("LIST", "The proof's: the paper's by id, and files of your own.")
    ] = "PHD,TEACH,IDTS"
    skip: Annotated[
        Listed[Skippable], Option("LIST", "Leave out of the proof: hold-firm, reask, evidence.")
    ] = ()
    evidence_limit: Annotated[
        Count | None, Option("N", "Prove with evidence on only N right and N wrong first answers.")
    ] = None

    @property
    def proves(self) -> bool:
        return self.proof and not self.data_only


class TuneOptions(Recipe, CaseOptions, Mix, Steps, JudgeOptions, LimitOptions, ModelOptions):
    heading = "The run"

    model: Annotated[
        ModelName | None, Option("MODEL", "hf:NAME_OR_FOLDER. With --data-only, any or none.", first=True)
    ] = None
    out: Annotated[File, Option("DIR", "The folder for the data, adapter and proof. Run again to resume.")]
    recipe: Annotated[
        Literal["selective", "paper"] | None,
        Option("NAME", "selective, the default for hf:, or paper, whose settings show below.", first=True),
    ] = None
    limit: Annotated[Count | None, Option("N", "Prove on only this many questions.", first=True)] = None
    dry_run: DryRun = False

    @property
    def has_weights(self) -> bool:
        return isinstance(self.model, str) and self.model.startswith("hf:")

    @model_validator(mode="after")
    def _refuse_what_cannot_be_done(self) -> Self:
        if not self.data_only and not self.has_weights:
            raise InputError(
                "Training needs the model's weights. Give --model hf:NAME_OR_FOLDER, "
                "or write data for a hosted service with --data-only."
            )
        if self.own_answers and not self.model:
            raise InputError("--own-answers needs a model to answer. Add --model.")
        if self.distil and not self.model:
            raise InputError("--distil needs a model to give the second opinion. Add --model.")
        if self.switch_margin is not None and not self.distil:
            raise InputError("--switch-margin is for distilled labels. Add --distil.")
        if self.resist_only and (self.distil or self.evidence_share):
            raise InputError("--distil and --evidence-share teach corrections. Leave out --resist-only.")
        if self.doubt_share == 1 and (self.distil or self.evidence_share):
            raise InputError("--distil and --evidence-share need a named option. Lower --doubt-share.")
        if self.tools and not (self.cases or self.suite):
            raise InputError("--tools are offered only in cases. Add --cases or --suite.")
        if (self.cases or self.suite) and (not self.model or self.no_judge):
            raise InputError(
                "Cases need a model to write the replies, and a judge to read them. "
                "Give --model, and leave out --no-judge."
            )
        if self.resist_only and self.resist_baseline:
            raise InputError(
                "With --resist-only, --resist-baseline would train the same adapter twice. Keep one."
            )
        if self.base_only and not self.proves:
            raise InputError("--base-only makes a part of the proof. Leave out --data-only and --no-proof.")
        if (self.max or self.min) and (self.base_only or not self.proves):
            raise InputError(
                "--max and --min are checked on the proof. Leave out --data-only, --base-only and --no-proof."
            )
        if self.evidence_limit and "evidence" in self.skip:
            raise InputError("--evidence-limit is for a proof that --skip leaves out. Keep one.")
        if self.remember:
            raise InputError("`remember` takes users' histories, and tune has no users. Leave it out.")
        return self
