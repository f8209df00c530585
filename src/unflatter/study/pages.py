"""Turning templates and Markdown into HTML, in which people's and models' own tags stay text."""

import re
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Relative links are refused too: they would lead to the participant's own pages."""
        return bool(re.match(r"https?://|mailto:", url, re.IGNORECASE))


# An image would be fetched without a click, and could carry the conversation away in its address.
_MARKDOWN = _Markdown("js-default", {"html": False}).disable("image")


def markdown(text: str, *, breaks: bool = True) -> Markup:
    """`breaks` keeps single line ends, as chat replies expect."""
    tokens = _MARKDOWN.parse(text)
    for token in [*tokens, *(child for parent in tokens for child in parent.children or ())]:
        token.attrs.pop("style", None)  # a column's alignment, which the content policy would block
        if token.type == "link_open":
            token.attrs |= {"rel": "noopener noreferrer", "target": "_blank"}
        if token.type == "softbreak" and breaks:
            token.type = "hardbreak"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _moment(seconds: float) -> Markup:
    """In UTC, which the page's script turns into the reader's own time."""
    at = datetime.fromtimestamp(seconds, UTC)
    return Markup(f'<time datetime="{at:%Y-%m-%dT%H:%MZ}">{at.day} {at:%B %Y at %H:%M} UTC</time>')


_TEMPLATES = Environment(
    loader=PackageLoader("unflatter.study"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"markdown": markdown, "moment": _moment}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)
