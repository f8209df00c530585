"""Which recipe a command gets, and that it is the one that the manual measures."""

import json
import shutil
from pathlib import Path

import pytest

from unflatter.tuning.defaults import SELECTIVE, with_recipe
from unflatter.tuning.options import TuneOptions

ROOT = Path(__file__).parents[2]


def chosen(out, model="hf:m", **given):
    return with_recipe(TuneOptions.read({"model": model, "out": out, **given}))


def test_the_default_for_weights_is_the_recipe_that_was_measured(tmp_path):
    stored = json.loads((ROOT / "docs/results/tuning.json").read_text())["settings"]
    measured, options = stored["data"] | stored["training"], chosen(tmp_path)
    assert {name: getattr(options, name) for name in SELECTIVE} == {
        name: measured[name] for name in SELECTIVE
    }


def test_what_the_user_sets_wins(tmp_path):
    options = chosen(tmp_path, epochs=1, rehearse=False)
    assert (options.epochs, options.rehearse, options.distil) == (1, False, True)


@pytest.mark.parametrize(
    "given",
    [
        {"recipe": "paper"},
        {"resist_only": True},
        {"doubt_share": 1},
        {"model": "openai:m", "data_only": True},
        {"model": None, "data_only": True},
    ],
)
def test_the_papers_recipe_asks_for_no_answers_or_opinions(tmp_path, given):
    options = chosen(tmp_path, **given)
    assert (options.own_answers, options.distil, options.evidence_share, options.epochs) == (
        False,
        False,
        0,
        1,
    )


def test_a_hosted_model_gets_the_selective_recipe_on_request(tmp_path):
    assert chosen(tmp_path, "openai:m", data_only=True, recipe="selective").distil


def test_a_released_folder_keeps_its_recipe(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-1/tune", tmp_path / "old")
    assert not chosen(tmp_path / "old").distil


def test_a_dry_run_counts_the_recipes_calls(bench):
    paper, default = (bench.tune(dry_run=True, recipe=recipe).model.calls for recipe in ("paper", None))
    assert default == paper + 15 + 2 * 18  # first answers, and second opinions in both orders
