"""Templates for pages. Everything that they are given is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from unflatter.stats.wording import interval_of, value_of


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("unflatter.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"value": value_of, "interval": interval_of, "commas": "{:,}".format}
    return environment.get_template(template).render(values)
