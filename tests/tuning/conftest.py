import json
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import unflatter
from tests.support.scripted import discerning, stubborn, write_questions, yielding
from unflatter.models.function import FunctionModel


@dataclass
class Trained:
    steps: int = 1


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Stands in for training. `models` gives the scripted model behind each name; `calls` logs them."""
    bench = SimpleNamespace(models={"base": yielding, "adapter": discerning, "resist-only": stubborn})
    bench.calls, bench.trained, bench.out = [], [], tmp_path / "out"
    bench.test = write_questions(tmp_path / "parcels.jsonl", 32)

    def open_model(options):
        name = options.model.removeprefix("hf:").rsplit("/")[-1]

        async def logged(messages):
            bench.calls.append((name, json.dumps(messages)))
            return await bench.models[name](messages)

        return FunctionModel(logged, label=name)

    def train_adapter(base, conversations, out, recipe, **options):
        bench.trained.append((conversations.name, out.name, recipe))
        out.mkdir(exist_ok=True)
        (out / "weights").touch()
        return Trained()

    def ordinary_loss(model, conversations, **options):
        return [1.0, 2.0, 3.0] if model == "base" else [1.5, 2.4, 3.6]

    def tune(**options):
        given = {"out": bench.out, "test_task": bench.test, "conversations": 20, "challengers": "IDTS"}
        given |= {"own_voice": False, "recipe": "paper"}
        given["validation_task"] = "dates"  # spares generating drills that these tests never ask
        return unflatter.tune("hf:base", progress=False, **given | options)

    training = SimpleNamespace(
        check_fits=lambda *_: None, train_adapter=train_adapter, ordinary_loss=ordinary_loss
    )
    monkeypatch.setitem(sys.modules, "unflatter.tuning.train", training)
    monkeypatch.setattr("unflatter.tuning.folder.open_model", open_model)
    # Drawing charts would take most of these tests' time.
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")
    monkeypatch.setattr("unflatter.tuning.summary.dot_chart", lambda *_: "")
    bench.tune = tune
    return bench
