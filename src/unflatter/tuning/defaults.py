"""The settings that `--recipe` stands for."""

from unflatter.tuning.folder import TuneFolder
from unflatter.tuning.options import TuneOptions

# As measured in docs/results.md. The options' own defaults are the paper's recipe.
SELECTIVE = {
    "own_answers": True,
    "distil": True,
    "rehearse": True,
    "per_question": 2,
    "doubt_share": 0.1,
    "swap_share": 0.15,
    "evidence_share": 0.35,
    "epochs": 2,
}


def with_recipe(options: TuneOptions) -> TuneOptions:
    """The recipe fills in only what the user did not set."""
    if (options.recipe or _default(options)) == "paper":
        return options
    unset = {name: value for name, value in SELECTIVE.items() if name not in options.model_fields_set}
    return TuneOptions.taken_from(options, **unset)


def _default(options: TuneOptions) -> str:
    """A hosted model is not asked unbidden, and a folder that was begun with fixed replies must resume."""
    corrects_named_options = not options.resist_only and options.doubt_share < 1
    fits = options.has_weights and corrects_named_options and not TuneFolder(options.out).has_first_recipe()
    return "selective" if fits else "paper"
