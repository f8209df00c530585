"""Commands that a report suggests, with the options that the user gave."""

from collections.abc import Collection, Iterator
from operator import attrgetter

from unflatter.command import declared
from unflatter.options import ExperimentOptions

_NOT_REPEATED = {"model", "out", "max", "min", "dry_run", "progress", "budget_tokens"}
# A suggested command may be posted on a pull request, so it has a placeholder for these, of every model.
PRIVATE = {"system": "PROMPT", "extra_body": "JSON", "base_url": "URL", "ray_address": "URL"}


def model_named(options: ExperimentOptions) -> str:
    return options.model if isinstance(options.model, str) else "MODEL"


def same_options(options: ExperimentOptions, without: Collection[str]) -> Iterator[str]:
    """The options that were set, as words of a command."""
    repeated = options.model_fields_set - _NOT_REPEATED - set(without)
    for _, each in sorted(declared(type(options)).items()):
        flag, value = each.option.flag, attrgetter(".".join(each.place))(options)
        if each.place[0] not in repeated:
            continue
        if value is False or value in (None, "", (), {}) or callable(value):
            continue
        if each.place[-1] in PRIVATE:
            yield from (flag, PRIVATE[each.place[-1]])
        elif value is True:
            yield flag
        elif each.option.repeatable:
            values = map("=".join, value.items()) if isinstance(value, dict) else map(str, value)
            yield from (word for one in values for word in (flag, one))
        else:
            yield from (flag, ",".join(map(str, value)) if isinstance(value, tuple) else str(value))
