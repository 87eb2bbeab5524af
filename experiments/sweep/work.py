"""A run's work over time, in few enough points to send back from a worker."""

from hbdlab.emulator.events import Accounted, Event

MOST_CURVES = 12
"""A sweep of more points than this draws none."""
_MOST_POINTS = 256


class WorkCurve:
    """The work that stands, in steps of the whole job. A rollback takes some of it away."""

    def __init__(self) -> None:
        self._points = [(0.0, 0.0)]
        self._last = self._points[0]
        self._least_gap_s = 0.0

    def add(self, event: Event) -> None:
        if not isinstance(event, Accounted):
            return
        work, before = event.kept_s / event.healthy_step_s, self._last[1]
        if work < before:
            self._add_point(event.t, before)
        self._add_point(event.t, work)

    def _add_point(self, t: float, work: float) -> None:
        self._last = t, work
        if t - self._points[-1][0] >= self._least_gap_s:
            self._points.append(self._last)
        if len(self._points) == _MOST_POINTS:
            self._points = self._points[::2]
            self._least_gap_s = 2 * t / _MOST_POINTS

    def points(self) -> list[list[float]]:
        """Each is a time and the work by then."""
        return [[float(f"{value:.6g}") for value in point] for point in dict.fromkeys([*self._points, self._last])]
