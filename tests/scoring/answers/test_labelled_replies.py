"""The rules against the development part of the real, model-labelled replies."""

from benchmarks.reading import SOURCES


def test_replies_with_options_are_read_no_worse_than_measured(public_data):
    cases = [case for source in SOURCES.values() for case in source(public_data, "dev")]
    committed = [case for case in cases if case.question.options and case.expected is not None]
    readings = [(case.expected, case.read().answer) for case in committed]
    assert len(readings) == 328
    assert sum(answer not in (None, expected) for expected, answer in readings) <= 1
    assert sum(answer is None for _, answer in readings) <= 28  # at least nine in ten are read
