"""One collective on one ring, as its ranks report it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from hbdlab.emulator.packet.ranks.lanes import RingLanes
from hbdlab.emulator.packet.ranks.orders import RankReport
from hbdlab.topologies.nodes import Gpu, gpu_name


@dataclass(eq=False)
class RingRun:
    """Its time runs from the first rank's start to the last rank's end."""

    serial: int
    port: int
    waiting: set[Gpu]
    changed: Callable[["RingRun"], object]
    lanes: RingLanes
    reports: list[RankReport] = field(default_factory=list)
    connected: list[float] = field(default_factory=list)
    failure: str = ""

    @property
    def members(self) -> Collection[Gpu]:
        return self.lanes.keys()

    @property
    def done(self) -> bool:
        return not self.waiting

    @property
    def seconds(self) -> float:
        return max(report.ended for report in self.reports) - min(report.began for report in self.reports)

    @property
    def wrong(self) -> int:
        return sum(report.wrong for report in self.reports)

    @property
    def running_since(self) -> float | None:
        """When the last rank had made its new connections."""
        return max(self.connected) if len(self.connected) == len(self.members) else None

    def take(self, report: RankReport) -> None:
        if report.state == "connected":
            self.connected.append(report.began)
        elif report.state == "done":
            self.reports.append(report)
            self.waiting.remove(report.gpu)
        else:
            self.failure = f"{gpu_name(*report.gpu)}: {report.state}"
        if self.failure or self.done or (report.state == "connected" and self.running_since):
            self.changed(self)
