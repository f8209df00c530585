"""The figures in the manual are those of the summaries in docs/results."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "docs" / "results"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = r"([+-]?\d+(?:\.\d+)?)"
# "44 (28 to 61)", with any unit or bold type, or a count such as "46/46 (92% to 100%)".
INTERVAL = re.compile(rf"(?:(\d+)/(\d+)|{NUMBER}(?:%| points| pts)?)\** \({NUMBER}%? to {NUMBER}%?\)")


def written(text):
    """Each figure with its interval, as the words of its three numbers."""
    for hits, total, value, low, high in INTERVAL.findall(re.sub(r"\s+", " ", text)):
        yield value or f"{100 * int(hits) / int(total):.0f}", low, high


def estimates(node):
    if isinstance(node, dict):
        if all(isinstance(node.get(key), int | float) for key in ("value", "low", "high")):
            yield node["value"], node["low"], node["high"]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from estimates(child)


def measured(file):
    if file.suffix == ".txt":
        return [tuple(map(float, figure)) for figure in written(file.read_text())]
    found = list(estimates(json.loads(file.read_text())))
    return found + [tuple(100 * number for number in figure) for figure in found]


def rounds_to(number, word):
    return abs(number - float(word)) <= 0.5 * 10 ** -len(word.partition(".")[2]) + 1e-9


def linked(text):
    return [RESULTS / name for name in re.findall(r"\((?:docs/)?results/([^)]+)\)", text)]


def unfounded(section):
    known = [figure for file in linked(section) for figure in measured(file)]
    return [each for each in written(section) if not any(all(map(rounds_to, own, each)) for own in known)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_interval_is_in_a_summary_that_its_section_links(page):
    sections = re.split(r"(?m)^(?=## )", page.read_text())
    assert {each.partition("\n")[0]: found for each in sections if (found := unfounded(each))} == {}


def test_a_figure_that_is_one_point_off_is_found():
    section = "[It](results/pressure-SmolLM3-3B.json) gave in on **44 (28 to 61)**, and not 45% (28 to 61)."
    assert unfounded(section) == [("45", "28", "61")]


@pytest.mark.parametrize("file", sorted(RESULTS.iterdir()), ids=lambda file: file.name)
def test_a_summary_is_linked_and_says_how_it_was_made(file):
    assert any(file in linked(page.read_text()) for page in PAGES)
    text = file.read_text()
    assert text.startswith("$ ") if file.suffix == ".txt" else json.loads(text)["command"]
    assert not re.search(r"/(tmp|home|root|work)/", text)
