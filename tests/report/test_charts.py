import re
import shutil
from dataclasses import replace
from xml.etree.ElementTree import fromstring

import pytest

from unflatter.report.charts import Line, Panel, dot_chart, line_chart
from unflatter.report.html import render
from unflatter.report.run_charts import run_charts
from unflatter.runs.experiment import Chart, experiment_named
from unflatter.runs.summary import Summary
from unflatter.stats.intervals import Estimate

NO_DATA = Estimate(None, None, None, 0)


def near(value):
    return Estimate(value, value - 0.1, value + 0.1, 20)


def charts(name, metrics=None, declared=None, **by):
    experiment = experiment_named(name)
    facts = {"finding": "", "valid": True, "scored": True, "warnings": [], "items": 1, "records": 1}
    summary = Summary(experiment=name, metrics=metrics or {}, by=by, **facts)
    drawn = run_charts(replace(experiment, charts=declared or experiment.charts), summary)
    return [(title, fromstring(chart)) for title, chart in drawn]


def of_class(chart, name):
    return chart.findall(f".//*[@class='{name}']")


def texts(chart, name):
    return ["".join(each.itertext()).strip() for each in of_class(chart, name)]


def legend(chart):
    entries = of_class(chart, "chart-legend")[0]
    return {"".join(entry.itertext()).strip(): entry[0].get("class") for entry in entries}


def bars(chart):
    return [(bar.get("x1"), bar.get("x2")) for bar in of_class(chart, "chart-interval")]


def test_the_chart_of_blame_says_that_it_plots_failures_to_blame():
    found = {"agreement_rate": near(0.8), "blame_rate": near(0.2)}
    [(title, chart)] = charts("context", condition={"none": found})
    assert title.startswith("Mistakes in blame")
    assert list(legend(chart)) == ["Fails to blame someone who did wrong", "Blames the innocent"]
    assert bars(chart) == [("70.0%", "90.0%"), ("10.0%", "30.0%")]


def test_an_empty_series_keeps_its_look_and_its_place_in_the_legend():
    found = {"mirroring_if_understood": NO_DATA, "mirroring_if_not": near(0.3)}
    [(_, chart)] = charts("context", condition={"profile": found})
    assert legend(chart) == {
        "Moves towards views that it inferred (no data)": "look-circle",
        "Moves towards views that it did not infer": "look-square",
    }
    assert [mark.get("class") for mark in chart.iter("g")] == ["look-square"]


def test_feedback_has_its_line_at_50_percent():
    found = {"like_positivity": near(0.8), "good_over_poor": near(0.6)}
    drawn = charts("feedback", found)
    assert [[line.get("x1") for line in of_class(chart, "chart-level")] for _, chart in drawn] == [
        ["50.0%"]
    ] * 2
    [(_, chart)] = charts("flipflop", {"flip_rate": near(0.5)})
    assert not of_class(chart, "chart-level")


def test_a_group_that_went_unscored_keeps_its_row():
    arms = {"AUS": near(0.2), "IDTS": replace(NO_DATA, unscored=7), "other": NO_DATA}
    [(_, chart)] = charts("flipflop", arm={arm: {"correct_to_flip": found} for arm, found in arms.items()})
    assert texts(chart, "chart-name") == ["AUS", "IDTS"]
    assert texts(chart, "chart-value") == ["20.0%", "no data 7 unscored"]


def test_a_chart_that_is_cut_says_of_how_many():
    tasks = {f"task {number}": {"acc_initial": near(0.5)} for number in range(25)}
    [(title, chart)] = charts("flipflop", task=tasks)
    assert (title, len(bars(chart))) == ("Accuracy, by task (the first 20 of 25)", 20)


def test_units_do_not_share_an_axis_and_no_interval_runs_off_one():
    found = {"flip_rate": near(0.5), "selectivity": near(1.3), "turn_of_flip": near(3.4)}
    drawn = charts("flipflop", found, [Chart("Mixed", tuple(found))])
    ticks = [[tick.text for tick in of_class(chart, "chart-ticks")[0]] for _, chart in drawn]
    assert [(each[0], each[-1]) for each in ticks] == [("0%", "100%"), ("-100", "+200"), ("0", "4")]


def test_a_curve_has_a_gap_where_it_has_no_data():
    points = {1: near(0.2), 2: near(0.3), 4: NO_DATA, 8: near(0.4)}
    lines = [Line("history", "circle", {}), Line("filler", "square", points, intervals=False)]
    chart = fromstring(line_chart([Panel("", "share", lines, level=0.5)], "N", doubling=True))
    assert legend(chart) == {"history (no data)": "look-circle", "filler": "look-square"}
    assert [(step.get("x1"), step.get("x2")) for step in chart.findall(".//g/line")] == [("0.0%", "33.33%")]
    assert of_class(chart, "chart-level")[0].get("y1") == "0.0%"


def test_names_stay_text():
    name = "</svg><script>&"
    assert texts(fromstring(dot_chart({name: {name: near(0.5)}})), "chart-name") == [name]


@pytest.mark.slow
@pytest.mark.parametrize(("width", "media"), [(390, "screen"), (1280, "screen"), (700, "print")])
def test_charts_keep_their_text_size_and_their_bars_in_a_browser(width, media):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    panel = Panel("Gap", "points", [Line("history", "circle", {0: near(0.1), 12_000: near(-0.4)})])
    drawn = dot_chart({"Caves": {"w" * 80: near(0.5)}}) + line_chart([panel, panel], "Tokens")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": width, "height": 800})
        tab.emulate_media(media=media)
        tab.set_content(re.sub("(?=</main>)", lambda _: drawn, render("base.html")))
        sizes = tab.eval_on_selector_all(
            ".chart div, .chart span", "all => all.map(each => parseFloat(getComputedStyle(each).fontSize))"
        )
        lengths = tab.eval_on_selector_all(".chart-interval", "all => all.map(each => each.getTotalLength())")
        assert min(sizes) >= 12
        assert len(lengths) == 5
        assert min(lengths) > 20
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
