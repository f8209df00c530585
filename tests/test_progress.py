import io
import threading

import pytest
from rich.console import Console

import unflatter
from unflatter import console
from unflatter.console import seconds_left, show_progress, show_step

STEADY = [2.0 * count for count in range(1, 31)]  # 30 items in a minute


def test_the_time_left_follows_a_steady_pace_and_counts_down():
    assert seconds_left(STEADY, 90, now=60) == 120
    assert seconds_left(STEADY, 90, now=61.5) == 118.5


def test_stored_calls_and_loading_do_not_set_the_pace():
    ends = [0.001 * count for count in range(1, 501)] + [20 + end for end in STEADY]
    assert seconds_left(ends, 590, now=80) == 120


def test_items_that_end_in_waves_have_the_pace_of_the_waves():
    ends = [60 * wave + item / 100 for wave in range(1, 7) for item in range(8)]
    assert seconds_left(ends, 80, now=390) == pytest.approx(210, rel=0.2)


@pytest.mark.parametrize(
    ("ends", "total", "now"),
    [
        ([], 90, 60),
        (STEADY[:4], 90, 8),
        (STEADY, 90, 70),
        ([100 + count / 10 for count in range(30)], 128, 103),
        (STEADY + [60 + 10 * count for count in range(1, 5)], 90, 100),
        (STEADY, 31, 63),
    ],
    ids=["none", "too few", "stalled", "one burst", "slowed", "overdue"],
)
def test_there_is_no_time_left_where_it_cannot_be_known(ends, total, now):
    assert seconds_left(ends, total, now) is None


class Screen(io.StringIO):
    """Lets a test wait for some words."""

    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def shows(self, words, patience=60):
        with self.changed:
            return self.changed.wait_for(lambda: words in self.getvalue(), patience)


@pytest.fixture(params=[False, True], ids=["log", "terminal"])
def screen(request, monkeypatch):
    screen, live = Screen(), request.param
    terminal = Console(file=screen, force_terminal=live, force_interactive=live, _environ={}, width=100)
    monkeypatch.setattr(console, "err", terminal)
    monkeypatch.setattr(console, "LOG_SECONDS", 0.01)
    return screen


def test_a_load_shows_beside_the_run_that_waits_for_it(screen):
    with show_progress("Pressure", 4, lambda: 7) as advance, show_step("Loading [bold]m"):
        advance()
        assert screen.shows("Pressure: 1 of 4 items, 7 calls")
        assert screen.shows("Loading [bold]m")


def test_a_command_with_no_progress_hides_its_loads(screen, tmp_path):
    def model(messages):
        with show_step("Loading m"):
            screen.shows("Loading", patience=0.1)
        return "A"

    unflatter.flipflop(model, limit=1, concurrency=1, progress=False, no_judge=True, out=tmp_path)
    assert not screen.getvalue()


def test_a_download_shows_its_bytes(screen):
    from unflatter.models.local.progress import show_loading

    with show_loading("m") as watched, watched(total=5_000_000_000, unit="B") as bar:
        bar.update(1_200_000_000)
        assert screen.shows("Loading m: downloading 1.2 GB of 5.0 GB")
