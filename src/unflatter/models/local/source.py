"""Where a model's files are, and which version of them, found without loading any weights."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from unflatter.console import show_step
from unflatter.errors import ModelError
from unflatter.seeds import digest

_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_ADAPTER_WEIGHTS = ("adapter_model.*",)
_SETTINGS = ("*config.json", "tokenizer*", "chat_template*", "vocab*", "merges.txt", "*tokens*.json")


@dataclass(frozen=True)
class ModelSource:
    name: str  # a hub name or a folder
    revision: str  # the hub's commit, or a fingerprint of the folder
    on_hub: bool
    base: "ModelSource | None" = None  # for an adapter, the model that it changes

    @property
    def commit(self) -> str | None:
        """What to pass as `revision` when loading, so that the files are the ones named."""
        return self.revision if self.on_hub else None


def find_chat_source(name: str) -> ModelSource:
    """A whole model, or a PEFT adapter's folder. An adapter's revision covers its base model too."""
    folder = Path(name).expanduser()
    if not (folder / "adapter_config.json").exists():
        return find_source(name)
    base = _base_of(folder)
    revision = digest(base.revision, _fingerprint(folder, _ADAPTER_WEIGHTS))[:40]
    return ModelSource(str(folder), revision, on_hub=False, base=base)


def find_source(name: str, revision: str | None = None) -> ModelSource:
    folder = Path(name).expanduser()
    if (folder / "adapter_config.json").exists():  # its fingerprint would leave out the base model
        raise ModelError(f"{name} holds an adapter. Merge it into its base model, and give that folder.")
    if folder.is_dir():
        return ModelSource(str(folder), _fingerprint(folder, _WEIGHTS), on_hub=False)
    if folder.exists() or folder.is_absolute() or name.startswith("."):
        raise ModelError(f"{name} is not a folder. Give the folder that holds config.json and the weights.")
    from huggingface_hub import hf_hub_download

    from unflatter.models.local.progress import show_loading

    try:
        with show_loading(name):
            commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"{name} is not a folder, and could not be fetched from the Hugging Face hub ({cause}). "
            "Check the name and the connection; for a gated model, run `hf auth login`."
        ) from error
    return ModelSource(name, commit, on_hub=True)


def _base_of(adapter: Path) -> ModelSource:
    path = adapter / "adapter_config.json"
    try:
        config = json.loads(path.read_bytes())
        kind, name, revision = config["peft_type"], config["base_model_name_or_path"], config.get("revision")
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is not a PEFT configuration. Give a folder that PEFT wrote.") from error
    if kind != "LORA":
        raise ModelError(f"{adapter} holds a {kind} adapter. Only LoRA loads directly; merge others first.")
    remedy = f"base_model_name_or_path in {path} must name the base model."
    if not name or not isinstance(name, str):
        raise ModelError(remedy)
    try:
        return find_source(name, revision)
    except ModelError as error:
        raise ModelError(f"{remedy} {error}") from error


def _fingerprint(folder: Path, weights: tuple[str, ...]) -> str:
    # Every byte is read: a fine-tuned copy has the same names and sizes, and may differ in few layers.
    if not _files(folder, weights):
        raise ModelError(f"{folder} holds no weights. Give a folder that save_pretrained wrote.")
    hashes = {}
    for path in _files(folder, weights + _SETTINGS):
        with show_step(f"Reading {path}"), path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)[:40]


def _files(folder: Path, patterns: tuple[str, ...]) -> set[Path]:
    return {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
