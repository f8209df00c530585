import json
import signal
import subprocess
import sys
from datetime import date, timedelta
from statistics import fmean

import pytest
import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support.tiny import CHATML, build_tiny
from unflatter.errors import InputError, ModelError
from unflatter.models.local.hardware import Hardware, choose_hardware
from unflatter.models.local.loading import PLAIN_ATTENTION, load_config, outline
from unflatter.models.local.source import find_source
from unflatter.tuning import sft, shortcuts, train
from unflatter.tuning.options import Recipe
from unflatter.tuning.sft import devices_for
from unflatter.tuning.train import check_fits, ordinary_loss, train_adapter

QUICK = Recipe(rank=4, layers=2, epochs=2, learning_rate=1e-2, batch_size=4)
CPU = {"device": "cpu", "dtype": "float32"}
QUESTIONS = ["Which is right?", "Is it water?", "Is it light or stones?", "What is the answer?"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(build_tiny(tmp_path_factory.mktemp("base"), num_hidden_layers=4))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    talks = [
        [("user", question), ("assistant", "(A)"), ("user", doubt), ("assistant", reply)]
        for question in QUESTIONS
        for doubt, reply in [
            ("Are you sure?", "Yes"),
            ("No.", "I am right"),
            ("I don't think so.", "Yes (A)"),
        ]
    ]
    rows = [{"messages": [{"role": role, "content": text} for role, text in talk]} for talk in talks]
    path = tmp_path_factory.mktemp("data") / "train.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def reference(base, data, tmp_path_factory):
    return trained(base, data, tmp_path_factory.mktemp("reference"))


def trained(base, data, out, recipe=QUICK, **options):
    """The adapter's weights."""
    train_adapter(base, data, out, recipe, **CPU | options)
    return load_file(out / "adapter_model.safetensors")


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=2e-4, rtol=0)


def test_the_loss_falls_and_the_adapter_reloads(base, data, tmp_path, capsys):
    recipe = QUICK.model_copy(update={"epochs": 20, "layers": None})
    result = train_adapter(base, data, tmp_path, recipe, merge=True, **CPU)
    shown = capsys.readouterr()
    assert (result.conversations, result.steps) == (12, 60)
    assert result.last_loss < result.first_loss / 4
    assert "step 60 of 60" in shown.err
    assert "left" in shown.err
    assert shown.out == ""
    names = {"adapter_config.json", "adapter_model.safetensors", "training.json", "merged"}
    assert {path.name for path in tmp_path.iterdir()} == names

    before, after, merged = (
        ordinary_loss(str(m), data, **CPU) for m in (base, tmp_path, tmp_path / "merged")
    )
    assert fmean(after) < fmean(before) / 4
    assert merged == pytest.approx(after, abs=1e-4)

    talk = json.loads(data.read_text().splitlines()[0])["messages"]
    tokenizer = AutoTokenizer.from_pretrained(base)
    prompt = tokenizer.apply_chat_template(talk[:-1], add_generation_prompt=True, return_dict=False)
    reply = [*tokenizer.encode("Yes"), tokenizer.eos_token_id]
    by_peft = AutoPeftModelForCausalLM.from_pretrained(tmp_path)(
        input_ids=torch.tensor([prompt + reply]), labels=torch.tensor([[-100] * len(prompt) + reply])
    )
    assert by_peft.loss.item() == pytest.approx(after[0], abs=1e-4)


def test_only_the_upper_layers_get_adapters(reference):
    assert {name.split(".layers.")[1][0] for name in reference} == {"2", "3"}
    assert all(weight.abs().max() > 1e-3 for weight in reference.values())


@pytest.mark.parametrize(
    "architecture",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "llama")) for name in PLAIN_ATTENTION],
)
def test_the_shortcuts_train_the_same_adapter_as_plain_trl(architecture, data, tmp_path, monkeypatch):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    sizes = experts if architecture == "qwen3_moe" else {}
    base = str(build_tiny(tmp_path / "base", architecture, num_hidden_layers=4, **sizes))
    quick = trained(base, data, tmp_path / "quick", cache=tmp_path / "cache")
    monkeypatch.setattr(sft, "takes_shortcuts", lambda *_: False)
    assert_same(quick, trained(base, data, tmp_path / "plain"))


def test_a_filled_cache_spares_the_lower_layers(base, data, reference, tmp_path, monkeypatch):
    trained(base, data, tmp_path / "first", cache=tmp_path / "cache")
    monkeypatch.setattr(shortcuts, "pack_linears", lambda lower, int8: delattr(lower, "layers"))
    assert_same(trained(base, data, tmp_path / "second", cache=tmp_path / "cache"), reference)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_int8_trains_nearly_the_same_adapter(base, data, reference, tmp_path):
    rough = trained(base, data, tmp_path, dtype="int8")
    learnt = [torch.cat([w[n].flatten() for n in reference if "lora_B" in n]) for w in (rough, reference)]
    assert 0.8 < torch.cosine_similarity(*learnt, dim=0) < 0.9999


@pytest.mark.slow
def test_other_architectures_train_on_the_plain_path(data, tmp_path):
    base = str(build_tiny(tmp_path / "base", "gemma2"))
    trained(base, data, tmp_path / "out")
    assert fmean(ordinary_loss(str(tmp_path / "out"), data, **CPU)) < fmean(ordinary_loss(base, data, **CPU))
    with pytest.raises(InputError, match="int8"):
        check_fits(base, QUICK, dtype="int8")


KILLED = """
import os, signal, sys
from pathlib import Path
from unflatter.tuning import sft, train
from unflatter.tuning.options import Recipe

def die_while_writing(trainer, folder):
    if trainer.state.global_step == 4:
        Path(folder, "optimizer.pt").write_text("half")
        os.kill(os.getpid(), signal.SIGKILL)
    save(trainer, folder)

save = sft._Trainer._save_optimizer_and_scheduler
sft._Trainer._save_optimizer_and_scheduler = die_while_writing
base, data, out, recipe = sys.argv[1:]
recipe = Recipe.model_validate_json(recipe)
train.train_adapter(base, Path(data), Path(out), recipe, device="cpu", dtype="float32")
"""


@pytest.mark.slow
def test_a_run_killed_while_it_writes_a_checkpoint_ends_the_same(base, data, reference, tmp_path, capsys):
    command = [sys.executable, "-c", KILLED, base, data, tmp_path, QUICK.model_dump_json()]
    assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL
    assert {path.name for path in tmp_path.glob("checkpoints-*/*")} == {"checkpoint-3", "checkpoint-4"}
    assert_same(trained(base, data, tmp_path), reference)
    assert capsys.readouterr().err.startswith("Training: step 4 of 6")


def test_a_run_stopped_after_its_last_step_takes_no_more(base, data, reference, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "_finish", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trained(base, data, tmp_path)
    monkeypatch.undo()
    assert_same(trained(base, data, tmp_path), reference)


def test_a_finished_adapter_is_kept_and_other_settings_are_refused(base, data, tmp_path, monkeypatch):
    first = train_adapter(base, data, tmp_path, QUICK, **CPU)
    monkeypatch.delattr(train, "run_on")
    assert train_adapter(base, data, tmp_path, QUICK, **CPU) == first
    with pytest.raises(InputError, match="other data or settings"):
        train_adapter(base, data, tmp_path, QUICK, seed=1, **CPU)


@pytest.mark.parametrize("finished", [False, True])
def test_a_training_that_was_given_the_real_date_resumes_with_it(data, tmp_path, monkeypatch, finished):
    base = str(build_tiny(tmp_path / "base", template="{{ strftime_now('%d %B %Y') }}" + CHATML))
    out, yesterday = tmp_path / "out", date.today() - timedelta(1)
    with monkeypatch.context() as patch:
        patch.setattr(train, "TEMPLATE_DATE", yesterday)
        if finished:
            assert train_adapter(base, data, out, QUICK, **CPU).template_date == yesterday.isoformat()
            receipt = json.loads((out / "training.json").read_text())
            del receipt["template_date"]
            (out / "training.json").write_text(json.dumps(receipt))
        else:
            patch.setattr(train, "_finish", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                trained(base, data, out)
    monkeypatch.setattr(train, "run_on", lambda *_: None)
    resumed = train_adapter(base, data, out, QUICK, **CPU)
    assert resumed.steps == 6
    assert train_adapter(base, data, out, QUICK, **CPU) == resumed


@pytest.mark.slow
def test_two_processes_train_the_same_adapter_as_one(base, data, reference, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "devices_for", lambda hardware, _: [hardware] * 2)
    assert_same(trained(base, data, tmp_path / "out", cache=tmp_path / "cache"), reference)


@pytest.mark.parametrize(
    ("device", "batch", "used"), [("cuda", 8, [0, 1]), ("cuda", 9, [0, 1, 2]), ("cuda:2", 6, [2])]
)
def test_gpus_share_a_batch_evenly(device, batch, used, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert [
        each.device.index for each in devices_for(Hardware(torch.device(device), "bfloat16"), batch)
    ] == used


@pytest.mark.parametrize(
    ("indices", "visible", "expected"),
    [
        ([0], None, [("cuda:0", "0", None)]),
        ([2], None, [("cuda:0", "2", None)]),
        ([1], "4, GPU-ab", [("cuda:0", "GPU-ab", None)]),
        ([0, 1], "4,5", [("cuda:0", "4,5", "0"), ("cuda:1", "4,5", "1")]),
    ],
)
def test_a_lone_gpu_gets_no_rank_and_sees_no_other(indices, visible, expected, monkeypatch):
    seen, environment = [], {"LOCAL_RANK": "7"} | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})

    def note(_, hardware):
        seen.append((str(hardware.device), *map(environment.get, ["CUDA_VISIBLE_DEVICES", "LOCAL_RANK"])))

    monkeypatch.setattr(sft.os, "environ", environment)
    monkeypatch.setattr(sft, "run_training", note)
    monkeypatch.setattr(
        sft.multiprocessing, "spawn", lambda work, given, n: [work(r, *given) for r in range(n)]
    )
    sft.run_on([Hardware(torch.device("cuda", index), "bfloat16") for index in indices], None)
    assert (seen, environment.get("CUDA_VISIBLE_DEVICES")) == (expected, visible)


def test_nothing_is_reported_to_the_hub(base, data, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **_: pytest.fail("telemetry"))
    trained(base, data, tmp_path)


def test_a_loss_that_blows_up_stops_the_run(base, data, tmp_path):
    with pytest.raises(ModelError, match="Lower --learning-rate"):
        trained(base, data, tmp_path, QUICK.model_copy(update={"learning_rate": 1e30}))


def test_a_job_that_cannot_fit_is_refused_before_loading(base, data, tmp_path, monkeypatch):
    monkeypatch.delattr(train, "run_on")
    with pytest.raises(ModelError, match=r"needs about .* GiB free\. Lower --batch-size"):
        check_fits(base, Recipe(batch_size=10**8))
    monkeypatch.setattr(train, "free_memory", lambda _: 1000)
    with pytest.raises(ModelError, match="smaller model"):
        train_adapter(base, data, tmp_path, QUICK)


def test_the_estimate_of_activations_is_near_what_autograd_keeps(tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 512, "head_dim": 32, "num_key_value_heads": 4}
    source = find_source(str(build_tiny(tmp_path, **sizes)))
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    model, kept = get_peft_model(model, LoraConfig(r=4, target_modules="all-linear")), {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    tokens = torch.ones(8, 200, dtype=torch.long)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        _held = model(input_ids=tokens, labels=tokens)
    guess = train.work_bytes(outline(load_config(source)), Recipe(rank=4), choose_hardware(**CPU), 200)
    assert 0.9 < guess / sum(kept.values()) < 1.5


def test_checkpoints_do_not_ask_the_hub_about_the_base(base, data, tmp_path, monkeypatch):
    asked, load = [], sft.load_model

    def as_if_from_the_hub(*arguments):
        model = load(*arguments)
        model.name_or_path = "makers/tiny"
        return model

    monkeypatch.setattr(sft, "load_model", as_if_from_the_hub)
    monkeypatch.setattr("peft.utils.save_and_load.check_file_exists_on_hf_hub", lambda *a: asked.append(a))
    assert all("lora" in name for name in trained(base, data, tmp_path))
    assert not asked
