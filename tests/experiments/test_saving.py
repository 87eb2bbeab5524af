from types import SimpleNamespace

import pytest

from hbdlab.experiments import saving


@pytest.mark.parametrize(("takes_s", "pause_s"), [(0.01, 2), (1, 50)])
def test_rows_are_saved_every_two_seconds_or_in_a_fiftieth_of_the_time(monkeypatch, takes_s, pause_s):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(saving, "time", clock)
    schedule = saving.SaveSchedule()
    assert not schedule.due
    with schedule.saving():
        clock.now += takes_s
    clock.now += 0.99 * pause_s
    assert not schedule.due
    clock.now += 0.02 * pause_s
    assert schedule.due
