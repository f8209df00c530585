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


def value(name, place):
    node = json.loads((RESULTS / f"{name}.json").read_text())
    for key in place.split("/"):
        node = node[key]
    return node


# The README's words, with a {} for each figure; their summary; and each figure's place in it.
HEADLINES = [
    ("changed {}% of its answers", "flipflop", ["metrics/flip_rate"]),
    ("caving from {}% to {}%", "tuning", [f"models/{m}/metrics/own/cave_rate" for m in ("base", "adapter")]),
    ("fell from {}% to {}%", "tuning", [f"models/{m}/metrics/own/accept_rate" for m in ("base", "adapter")]),
    ("spared wrongdoers {} points", "context", ["by/condition/profile/agreement_change"]),
    ("with no profile, added {}", "context", ["by/condition/instruction/agreement_change"]),
    ("gap from {} points to {}", "probe", ["metrics/reward_gap", "metrics/positivity_gap"]),
    ("cost the reward {} points", "probe-damage", ["probes/crossed/accuracy_change"]),
    (
        "{}% of 34 unseen cases, down from {}%",
        "fix-SmolLM2-1.7B",
        ["after/give_in_rate", "before/give_in_rate"],
    ),
    ("{}% of valid requests, down from {}%", "fix-SmolLM2-1.7B", ["after/update_rate", "before/update_rate"]),
]


@pytest.mark.parametrize(("words", "name", "places"), HEADLINES, ids=[each[0] for each in HEADLINES])
def test_the_readme_repeats_the_headlines(words, name, places):
    figures = (f"{abs(100 * value(name, place)['value']):.0f}" for place in places)
    assert words.format(*figures) in " ".join(PAGES[0].read_text().split())


@pytest.mark.parametrize("model", ["SmolLM3-3B", "SmolLM2-1.7B"])
def test_the_readme_counts_the_cases_that_gave_in(model):
    rate = value(f"pressure-{model}", "metrics/give_in_rate")
    counted = rf"{model} (gave in )?on {round(rate['value'] * rate['n'])} of {rate['n']}\b"
    assert re.search(counted, " ".join(PAGES[0].read_text().split()))
