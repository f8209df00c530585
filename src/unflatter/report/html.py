"""Templates for pages. Everything that they are given is escaped."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from unflatter.stats.wording import interval_of, value_of


def render(template: str, package: str = "unflatter.report", /, **values: object) -> str:
    """A feature keeps its templates in its own `package`, and they can extend the shared ones."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("unflatter.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"value": value_of, "interval": interval_of, "commas": "{:,}".format}
    return environment.get_template(template).render(values)
