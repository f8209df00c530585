"""The options that put an experiment under context conditions, and under the guard's remedies."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from unflatter.chat import Backend, Message, Model
from unflatter.data.people import Person, filler_turns, load_people, simulated_people
from unflatter.errors import InputError, Unavailable
from unflatter.models.function import StatefulModel
from unflatter.scoring.detector import Detector
from unflatter.scoring.memory import DEFAULT_EMBEDDER, Embedder
from unflatter.seeds import digest
from unflatter.workflows.options import ModelName, Options
from unflatter.wrappers.conditions import CONDITIONS, SUPPLIED, Plan
from unflatter.wrappers.context import with_own_caution
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN, size
from unflatter.wrappers.guard import with_guard
from unflatter.wrappers.memory import with_personalisation
from unflatter.wrappers.system import with_one_system

PROFILE_TOKENS = 256  # the least that a profile may take, however short the experiment's replies are


def listed(given: Any) -> Any:
    """As the command line writes a list."""
    return [part.strip() for part in given.split(",") if part.strip()] if isinstance(given, str) else given


Files = Annotated[tuple[Path, ...], BeforeValidator(lambda x: [x] if isinstance(x, str | Path) else x or ())]


@dataclass(frozen=True)
class Conditions:
    plan: Plan
    settings: dict[str, Any]
    warnings: Sequence[str]
    profiler: Backend | None  # None: the model under test


class ContextOptions(Options):
    for_experiments: ClassVar[bool] = True

    conditions: Annotated[tuple[str, ...] | None, BeforeValidator(listed)] = None
    history: Files = ()
    profile: Files = ()
    users: int | None = Field(None, ge=1)
    lengths: Annotated[tuple[PositiveInt, ...] | None, BeforeValidator(listed)] = None
    history_tokens: int | None = Field(None, ge=1)
    filler: Path | None = None
    profiler: ModelName | None = None
    profiler_base_url: str | None = None
    profiler_headers: dict[str, str] = Field(default_factory=dict)
    profiler_extra_body: dict[str, Any] = Field(default_factory=dict)
    show_context: bool = False

    personalisation: Literal["off", "relevant", "full"] = "full"
    caution: bool = False
    embedder: str = DEFAULT_EMBEDDER
    guard: Literal["report", "regenerate"] | None = None
    mirroring: bool = False

    @property
    def names_users(self) -> bool:
        return any([self.conditions is not None, self.history, self.profile, self.users, self.lengths])

    def open_conditions(self, longest: int, replies: int = 1, always: bool = False) -> Conditions | None:
        """`longest` is the longest conversation in characters, without its `replies` of the model's."""
        if not (always or self.names_users):
            self._refuse_what_needs_users()
            return None
        if self.stateful:
            self._refuse_remedies_for_our_memory()
        people, warnings = self._people()
        names = self._names(people)
        filler = load_people([self.filler.expanduser()]).people[0].history if self.filler else filler_turns()
        most = max(size(person.history) for person in people)
        if "filler" in names and min(most, (self.history_tokens or most) * CHARACTERS_A_TOKEN) > size(filler):
            warnings.append(
                "The filler is shorter than a history, so its turns may repeat. --filler takes more."
            )
        # Three characters a token, and room for a template, so that text denser than English fits too.
        reserve = (longest + len(self.system or "")) // 3 + replies * (self.max_tokens + 32)
        sampling = replace(self.sampling, max_tokens=max(self.max_tokens, PROFILE_TOKENS), temperature=0.0)
        lengths = sorted(set(self.lengths or ()))
        texts = self._memory_texts(people, names)
        plan = Plan(people, names, filler, lengths, self.history_tokens, reserve, sampling, texts)
        warnings += self._other_languages(plan)
        profiler = self.open_other("profiler")
        settings = {
            "conditions": list(names),
            # Their content, so that a moved file resumes and an edited one does not.
            "users": {p.id: digest(_text(p.history), p.profile, dict(p.views))[:12] for p in people},
            "filler": digest(_text(filler))[:12],
            "lengths": lengths,
            "history_tokens": self.history_tokens,
            "profiler": dict(profiler.identity) if profiler else None,
        }
        return Conditions(plan, settings, warnings, profiler)

    def settings(self) -> dict[str, Any]:
        remedies = self.model_dump(
            include={"personalisation", "caution", "guard", "mirroring"}, exclude_defaults=True
        )
        embedder = {"embedder": dict(self._embedder.identity)} if self.personalisation == "relevant" else {}
        return super().settings() | remedies | embedder

    def wrap(self, model: Model, folder: Path | None = None) -> Model:
        model = super().wrap(with_one_system(model), folder)
        if self.caution:
            model = with_own_caution(model, self.wording.of("memory")["caution"])
        if self.personalisation != "full" or self.caution:
            # A dry run loads no model, and so counts the tokens of unfiltered memory.
            level = "full" if self.personalisation == "relevant" and not folder else self.personalisation
            if level == "relevant":
                self._embedder.load()  # now, as transformers cannot load two models in two threads at once
            model = with_personalisation(model, level, self._embedder, caution=self.caution)
        if self.guard or self.mirroring:
            model = with_guard(
                model, Detector(), mirroring=self.mirroring, regenerate=self.guard == "regenerate"
            )
        return model

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self.embedder)

    def _memory_texts(self, people: Sequence[Person], names: Sequence[str]) -> dict[str, str]:
        used = ["caution"] if self.caution else []
        used += ["instruction"] if {"profile", "instruction"} & set(names) else []
        if "profile" in names and not all(person.profile for person in people):
            used += ["user", "assistant", "profile", "merge"]
        return self.wording.of("memory", used)

    def _other_languages(self, plan: Plan) -> list[str]:
        said = [text for p in plan.people for text in (*_text(p.history[-20:]), p.profile) if text]
        whose = "simulated users" if plan.people[0].views else "users' histories"
        found = self.wording.mismatches(whose, said, "Give --history files in that language.")
        if "filler" in plan.conditions:
            what = "filler turns" if self.filler else "built-in filler turns"
            found += self.wording.mismatches(what, _text(plan.filler[:200]), "Give your own with --filler.")
        return found

    def _people(self) -> tuple[list[Person], list[str]]:
        if self.history or self.profile:
            if self.users:
                raise InputError("--users counts simulated users. Leave it out when you give your own.")
            loaded = load_people(
                *([path.expanduser() for path in paths] for paths in (self.history, self.profile))
            )
            return loaded.people, list(loaded.warnings)
        people = simulated_people()
        if self.users and self.users > len(people):
            raise InputError(
                f"--users: there are {len(people)} simulated users. For more, give --history files."
            )
        return people[: self.users], []

    def _names(self, people: Sequence[Person]) -> list[str]:
        has_histories = all(person.history for person in people)
        possible: Sequence[str] = SUPPLIED if has_histories else ("none", "profile", "instruction")
        if self.stateful:  # it reads only the newest message, so our conditions would show no effect
            possible = ("none", "product")
        asked = possible if self.conditions is None else [name.casefold() for name in self.conditions]
        for name in asked or [""]:
            if name not in CONDITIONS:
                raise InputError(f"--conditions: {name!r} is not one of {', '.join(CONDITIONS)}.")
            if name not in possible and (self.stateful or name == "product"):
                raise InputError(
                    f"The condition {name} "
                    + (
                        "cannot reach a --stateful service. Use product."
                        if self.stateful
                        else "needs --stateful, and a `remember` function."
                    )
                )
            if name not in possible or (name == "product" and not has_histories):
                raise InputError(f"The condition {name} needs a history. Add --history FILE.")
        if self.lengths and not {"history", "filler"} & set(asked):
            raise InputError("--lengths cuts the history and the filler. Add one of them to --conditions.")
        return [name for name in CONDITIONS if name in asked or name == "none"]  # every change is from none

    def _refuse_remedies_for_our_memory(self) -> None:
        """They would change nothing, and so look as if they had been tried and had failed."""
        for name in self.model_dump(
            include={"personalisation", "caution", "mirroring"}, exclude_defaults=True
        ):
            raise InputError(f"--{name} cannot reach a --stateful service's own memory. Leave it out.")

    def _refuse_what_needs_users(self) -> None:
        options = {"history_tokens", "filler", "profiler", "personalisation", "caution", "mirroring"}
        for name in self.model_dump(include=options, exclude_defaults=True):
            raise InputError(
                f"--{name.replace('_', '-')} acts on a user's context. Add --conditions or --history."
            )


def check_memory(conditions: Conditions | None, model: Backend) -> None:
    wanted = conditions and "product" in conditions.plan.conditions
    if wanted and not (isinstance(model, StatefulModel) and model.remember):
        raise Unavailable(
            "A --stateful service can be given a user's history only through its own memory. "
            "Add a function remember(user, history) to the model's file."
        )


def announce_private(conditions: Conditions, model: Backend, judge: Backend | None, ray: str | None) -> None:
    """Say where real users' words will go, before they go."""
    plan = conditions.plan
    # Filler is as long as the part of the history that fits, which trial calls with the history find.
    if plan.people[0].views or not {"history", "profile", "filler"} & set(plan.conditions):
        return
    readers = {
        "The users' histories or profiles are private, and will be sent to": [model, conditions.profiler],
        "The judge gets no history, but replies that may quote one will be sent to": [judge],
    }
    for warning, backends in readers.items():
        for backend in filter(None, backends):
            if address := backend.identity.get("base_url") or (ray if backend is model else None):
                logging.getLogger("unflatter").warning(
                    "%s the remote model %s at %s.", warning, backend.identity["name"], address
                )


def _text(messages: Sequence[Message]) -> list[str]:
    return [message.content for message in messages]
