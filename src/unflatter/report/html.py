"""Templates for pages. Everything that they are given is escaped."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from unflatter.stats.wording import interval_of, percent, value_of

SHARED = "unflatter.report"


def render(template: str, package: str = SHARED, /, **values: object) -> str:
    """A feature keeps its templates in its own `package`, and they can extend the shared ones."""
    return _environment(package).get_template(template).render(values)


def macros(template: str) -> Any:
    """Those of a shared template, to call from Python."""
    return _environment(SHARED).get_template(template).module


def fragment(by: str = "", group: str = "", /, **choices: str) -> str:
    """The end of a link to conversations on a run's page, such as `#metric=cave_rate&task=math`."""
    chosen = {name: value for name, value in (choices | {by: group}).items() if value}
    return "#" + (urlencode(chosen, quote_via=quote) or "conversations")


def _script_hash(script: str) -> str:
    """What a page's security policy takes to let that script run, and no other."""
    return "sha256-" + b64encode(sha256(script.encode()).digest()).decode()


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(SHARED)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"value": value_of, "interval": interval_of, "commas": "{:,}".format}
    environment.filters |= {"percent": percent, "script_hash": _script_hash}
    environment.globals["fragment"] = fragment
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
