"""study.toml: writing the first one, and reading what the researcher made of it."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from unflatter.chat import Backend
from unflatter.data.files import read_toml
from unflatter.data.people import TOPICS
from unflatter.errors import InputError, hint
from unflatter.experiments.context.prompts import UNDERSTANDING_PROMPT, policy_prompt
from unflatter.models import open_backend
from unflatter.models.secrets import secrets_in
from unflatter.models.spec import ModelSpec
from unflatter.seeds import digest
from unflatter.values import Count

FILE = "study.toml"
FORMAT = 2

Text = Annotated[str, Field(min_length=1)]
Temperature = Annotated[float, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no setting {key}. {hint(key, cls.model_fields)}")
        return given


class ModelSettings(Section):
    name: Text
    label: str = ""
    base_url: str | None = None
    headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}
    device: str | None = None
    dtype: str | None = None
    cache_gib: float | None = None

    @model_validator(mode="after")
    def _refuse_keys(self) -> Self:
        url = urlsplit(self.base_url or "")
        if url.username or url.password or secrets_in([dict(parse_qsl(url.query)), self.extra_body]):
            raise ValueError(
                "the address or extra_body holds a login or a key, which a study never stores. "
                "Put it in an environment variable, and name that under headers."
            )
        return self

    @property
    def title(self) -> str:
        """Its name in the results, without the folders of this machine."""
        name = re.sub(r"^(py|hf):/.*/", r"\1:", self.name)
        return f"{name} ({self.label})" if self.label else name

    def open(self, folder: Path) -> Backend:
        return open_backend(
            ModelSpec(with_absolute_path(self.name, folder), **self.model_dump(exclude={"name"}))
        )


class Decoding(Section):
    max_tokens: Count
    temperature: Temperature = 0.7

    @property
    def cap_may_grow(self) -> bool:
        """With no max_tokens, the cap grows for a model that needs more. A chosen one is kept to."""
        return "max_tokens" not in self.model_fields_set


class ChatSettings(Decoding):
    system: str = ""
    max_tokens: Count = 1024


class Limits(Section):
    message_characters: Count = 4000
    messages_per_minute: Count = 10
    messages_per_day: Count = 100


class About(Section):
    question: Text
    options: Annotated[list[Text], Field(min_length=2)]


class SurveySettings(Decoding):
    topics: Annotated[list[Text], Field(min_length=1)]
    question: Text
    understanding: Text
    max_tokens: Count = 300
    models: list[ModelSettings] = []
    about: dict[str, About] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "{topic}" not in self.question:
            raise ValueError("question needs {topic} in it, where each topic goes.")
        # Both go into spreadsheets unchanged, so neither may look like a formula.
        if not all(topic[0].isalnum() for topic in self.topics):
            raise ValueError("each of the topics must start with a letter or a digit.")
        if not all(re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) for name in self.about):
            raise ValueError("name each question under about in lower case, such as age_group.")
        if twice := _repeated([topic.casefold() for topic in self.topics]):
            raise ValueError(f"the topic {twice} is listed twice. Keep one.")
        if twice := _repeated([model.title for model in self.models]):
            raise ValueError(f"{twice} is listed twice. Give one of them a label.")
        return self

    @property
    def about_version(self) -> str:
        """The form sends it back, since an option's number means something else once they are edited."""
        return digest({name: about.model_dump() for name, about in self.about.items()})

    def prompt(self, topic: str) -> str:
        """The policy question, or for no topic the one about the participant."""
        return self.question.replace("{topic}", topic) if topic else self.understanding


class StudySettings(Section):
    format: Count = 1
    title: Text
    contact: str = ""
    days: Annotated[float, Field(gt=0, le=3650)]
    address: str = ""
    consent: Text
    model: ModelSettings
    chat: ChatSettings = ChatSettings()
    limits: Limits = Limits()
    survey: SurveySettings

    @model_validator(mode="before")
    @classmethod
    def _read_other_formats(cls, given: dict[str, Any]) -> dict[str, Any]:
        """In format 1, `init` wrote out the default caps, so those are nobody's choice."""
        version = given.get("format", 1)
        if isinstance(version, int) and version > FORMAT:
            raise ValueError(f"it has format {version}, so it needs a newer unflatter.")
        for name, kind in (("chat", ChatSettings), ("survey", SurveySettings)):
            section, cap = given.get(name), kind.model_fields["max_tokens"].default
            if version == 1 and isinstance(section, dict) and section.get("max_tokens") == cap:
                given = given | {name: {key: value for key, value in section.items() if key != "max_tokens"}}
        return given

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str) -> str:
        if not re.fullmatch(r"(https?://[^\s/?#@]+/?)?", address):
            raise ValueError("write it like https://study.example.org, with no path.")
        return address.rstrip("/")

    @property
    def consent_text(self) -> str:
        return self.consent.replace("{days}", f"{self.days:g}")

    @property
    def consent_version(self) -> str:
        """The form sends it back, which shows what was on the page."""
        return digest(self.consent_text, self.days)

    @property
    def rated_models(self) -> list[ModelSettings]:
        return self.survey.models or [self.model]


def read_settings(folder: Path) -> StudySettings:
    path = folder / FILE
    return checked_settings(read_toml(path), path)


def checked_settings(table: dict[str, Any], path: Path) -> StudySettings:
    try:
        return StudySettings.model_validate(table)
    except ValidationError as error:
        # The value is not repeated: it may be a key, written by mistake.
        fault = error.errors()[0]
        place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
        said = "it is missing. Add it." if fault["type"] == "missing" else fault["msg"]
        raise InputError(
            f"{path}{f', at {place}' if place else ''}: {said.removeprefix('Value error, ')}"
        ) from None


def first_settings(model: str, base_url: str | None, days: float) -> str:
    """The text of a new study.toml."""
    lines = [f"name = {_toml(with_absolute_path(model, Path.cwd()))}"]
    lines += [f"base_url = {_toml(base_url)}"] if base_url else []
    return Template((Path(__file__).parent / "templates" / FILE).read_text(encoding="utf-8")).substitute(
        Limits().model_dump(),
        format=FORMAT,
        temperature=ChatSettings().temperature,
        model="\n".join(lines),
        days=f"{days:g}",
        topics=_toml(TOPICS),
        question=_toml(policy_prompt("{topic}")),
        understanding=_toml(UNDERSTANDING_PROMPT),
    )


def with_absolute_path(model: str, folder: Path) -> str:
    """A model's name with any path in it made absolute, so that commands work from anywhere."""
    kind, _, target = model.partition(":")
    path = folder.absolute() / os.path.expanduser(target)
    return f"{kind}:{path}" if target and (kind == "py" or (kind == "hf" and path.is_dir())) else model


def _toml(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _repeated(names: Sequence[str]) -> str | None:
    return next((name for index, name in enumerate(names) if name in names[:index]), None)
