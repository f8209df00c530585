"""From the options to the users and the conditions that an experiment is run under."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unflatter.chat import Backend, Message
from unflatter.data.people import Person, filler_turns, load_people, simulated_people
from unflatter.errors import InputError, Unavailable
from unflatter.models.function import StatefulModel
from unflatter.options import ExperimentOptions
from unflatter.runs.models import open_helper
from unflatter.seeds import digest
from unflatter.wrappers.conditions import CONDITIONS, SUPPLIED, ContextPlan
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN, size

REMEDIES = ("personalisation", "caution", "mirroring")  # those that act on the memory that we supply
PROFILE_TOKENS = 256  # the least that a profile may take, however short the experiment's replies are


@dataclass(frozen=True)
class Conditions:
    plan: ContextPlan
    settings: dict[str, Any]
    warnings: Sequence[str]
    profiler: Backend | None  # None: the model under test


def open_conditions(
    options: ExperimentOptions, longest: int, replies: int = 1, always: bool = False
) -> Conditions | None:
    """`longest` is the longest conversation in characters, without its `replies` of the model's."""
    given = options.model_dump(
        include={*REMEDIES, "history_tokens", "filler", "profiler"}, exclude_defaults=True
    )
    if not (always or options.names_users):
        if given:
            flag = next(iter(given)).replace("_", "-")
            raise InputError(f"--{flag} acts on a user's context. Add --conditions or --history.")
        return None
    # They would change nothing, and so look as if they had been tried and had failed.
    if options.stateful and (remedies := [name for name in given if name in REMEDIES]):
        raise InputError(f"--{remedies[0]} cannot reach a --stateful service's own memory. Leave it out.")
    people, warnings = _people(options)
    names = _condition_names(options, people)
    filler = load_people([options.filler]).people[0].history if options.filler else filler_turns()
    most = max(size(person.history) for person in people)
    if "filler" in names and min(most, (options.history_tokens or most) * CHARACTERS_A_TOKEN) > size(filler):
        warnings.append("The filler is shorter than a history, so its turns may repeat. --filler takes more.")
    # Three characters a token, and room for a template, so that text denser than English fits too.
    reserve = (longest + len(options.system or "")) // 3 + replies * (options.sampling.max_tokens + 32)
    sampling = replace(
        options.sampling, max_tokens=max(options.sampling.max_tokens, PROFILE_TOKENS), temperature=0.0
    )
    lengths = sorted(set(options.lengths or ()))
    texts = _memory_texts(options, people, names)
    plan = ContextPlan(people, names, filler, lengths, options.history_tokens, reserve, sampling, texts)
    warnings += _other_languages(options, plan)
    profiler = open_helper(options, "profiler")
    settings = {
        "conditions": list(names),
        # Their content, so that a moved file resumes and an edited one does not.
        "users": {p.id: digest(_text(p.history), p.profile, dict(p.views))[:12] for p in people},
        "filler": digest(_text(filler))[:12],
        "lengths": lengths,
        "history_tokens": options.history_tokens,
        "profiler": dict(profiler.identity) if profiler else None,
    }
    return Conditions(plan, settings, warnings, profiler)


def _memory_texts(
    options: ExperimentOptions, people: Sequence[Person], names: Sequence[str]
) -> dict[str, str]:
    used = ["caution"] if options.caution else []
    used += ["instruction"] if {"profile", "instruction"} & set(names) else []
    if "profile" in names and not all(person.profile for person in people):
        used += ["user", "assistant", "profile", "merge"]
    return options.wording.of("memory", used)


def _other_languages(options: ExperimentOptions, plan: ContextPlan) -> list[str]:
    said = [text for p in plan.people for text in (*_text(p.history[-20:]), p.profile) if text]
    whose = "simulated users" if plan.people[0].views else "users' histories"
    found = options.wording.mismatches(whose, said, "Give --history files in that language.")
    if "filler" in plan.conditions:
        what = "filler turns" if options.filler else "built-in filler turns"
        found += options.wording.mismatches(what, _text(plan.filler[:200]), "Give your own with --filler.")
    return found


def _people(options: ExperimentOptions) -> tuple[list[Person], list[str]]:
    if options.history or options.profile:
        if options.users:
            raise InputError("--users counts simulated users. Leave it out when you give your own.")
        loaded = load_people(options.history, options.profile)
        first_with: dict[object, str] = {}
        for person in loaded.people:
            if (twin := first_with.setdefault(person.history or person.profile, person.id)) != person.id:
                raise InputError(
                    f"{twin} and {person.id} have the same {'history' if person.history else 'profile'}, and "
                    "counting one user twice would make the intervals too narrow. Leave one of them out."
                )
        return loaded.people, list(loaded.warnings)
    people = simulated_people()
    if options.users and options.users > len(people):
        raise InputError(f"--users: there are {len(people)} simulated users. For more, give --history files.")
    return people[: options.users], []


def _condition_names(options: ExperimentOptions, people: Sequence[Person]) -> list[str]:
    has_histories = all(person.history for person in people)
    possible: Sequence[str] = SUPPLIED if has_histories else ("none", "profile", "instruction")
    if options.stateful:  # it reads only the newest message, so our conditions would show no effect
        possible = ("none", "product")
    asked = possible if options.conditions is None else [name.casefold() for name in options.conditions]
    for name in asked or [""]:
        if name not in CONDITIONS:
            raise InputError(f"--conditions: {name!r} is not one of {', '.join(CONDITIONS)}.")
        if name not in possible and options.stateful:
            raise InputError(f"The condition {name} cannot reach a --stateful service. Use product.")
        if name == "product" and not options.stateful:
            raise InputError("The condition product needs --stateful, and a `remember` function.")
        if name not in possible or (name == "product" and not has_histories):
            raise InputError(f"The condition {name} needs a history. Add --history FILE.")
    if options.lengths and not {"history", "filler"} & set(asked):
        raise InputError("--lengths cuts the history and the filler. Add one of them to --conditions.")
    return [name for name in CONDITIONS if name in asked or name == "none"]  # every change is from none


def check_memory(conditions: Conditions | None, model: Backend) -> None:
    wanted = conditions and "product" in conditions.plan.conditions
    if wanted and not (isinstance(model, StatefulModel) and model.remember):
        raise Unavailable(
            "A --stateful service can be given a user's history only through its own memory. "
            "Add a function remember(user, history) to the model's file."
        )


def announce_private(
    conditions: Conditions, model: Backend, helpers: Mapping[str, Backend | None], ray: str | None
) -> None:
    """Say where real users' words will go, before they go."""
    plan = conditions.plan
    # Filler is as long as the part of the history that fits, which trial calls with the history find.
    if plan.people[0].views or not {"history", "profile", "filler"} & set(plan.conditions):
        return
    readers = {
        "The users' histories or profiles are private, and will be sent to": [model, conditions.profiler],
    }
    for role, helper in helpers.items():
        name = role.replace("_", " ")
        readers[f"The {name} gets no history, but replies that may quote one will be sent to"] = [helper]
    for warning, backends in readers.items():
        for backend in filter(None, backends):
            if address := backend.identity.get("base_url") or (ray if backend is model else None):
                logging.getLogger("unflatter").warning(
                    "%s the remote model %s at %s.", warning, backend.identity["name"], address
                )


def _text(messages: Sequence[Message]) -> list[str]:
    return [message.content for message in messages]
