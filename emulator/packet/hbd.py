"""What the packet lab asks of an HBD. Whether there is a controller is the HBD's own affair."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence

from hbdlab.controllers.sharing import JobDemand
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.packet.journal import Journal
from hbdlab.emulator.packet.network.devices import DcnEndpoints
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.topo import ClusterTopo
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.ranks.lanes import RingLanes, two_way_lanes
from hbdlab.emulator.packet.scheduler import LabScheduler
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import CollectiveKind
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group, Link

HandOut = Callable[[float, Mapping[str, Sequence[Group]]], None]
"""Takes a time, and all the groups that each announced job has from then on. It may be told the same twice."""


class LabHbd(ABC):
    """It is made before any thread starts, so it may fork. It keeps ``groups`` up to date.

    The hooks that have a body here are those that only some HBDs need.
    """

    has_fixed_links = False
    """Whether a fault calls for ``set_links``."""

    def __init__(
        self, spec: RunSpec, options: LabOptions, groups: JobGroups, scheduler: LabScheduler, journal: Journal
    ) -> None:
        self._spec, self._options = spec, options
        self._groups, self._scheduler, self._journal = groups, scheduler, journal

    @abstractmethod
    def cable(self, topo: ClusterTopo) -> None:
        """Add the HBD's switches, and join the GPUs' ports to them or to one another."""

    @abstractmethod
    def announce(self, jobs: Sequence[JobDemand], hand_out: HandOut) -> None:
        """These jobs, in order of arrival, want groups from now on. The first call comes before ``first_groups``.

        From then on groups go to the first call's ``hand_out``, and no longer to ``groups``, whose ``recoveries``
        alone still hear of the control plane.
        """

    @abstractmethod
    async def first_groups(self) -> None:
        """Returns when the job has the groups that it will start on, or the announced jobs have theirs."""

    @abstractmethod
    def strike(self, fault: Fault | None, health: Health, dying: Collection[int]) -> float:
        """Bring the hardware into this state, and return the moment at which that began.

        What nobody can see of the ``dying`` nodes may be left for a later call, which has no fault.
        """

    @abstractmethod
    def regroup(self, fault: Fault, struck_at: float) -> None:
        """The fault has struck and has been logged. Break the groups that it hit."""

    def links(self, group: Group) -> Sequence[Link]:
        """The circuits that join a group's GPUs in a ring, if there are circuits."""
        return ()

    def lanes(self, group: Group, kind: CollectiveKind, dcn_endpoint: DcnEndpoints) -> RingLanes:
        """Who sends to whom in a group that exists, and by which port."""
        return two_way_lanes(self.links(group))

    def set_links(self, network: LabNetwork, health: Health) -> None:
        """The part of a fault that needs ``ip`` or ``tc``. It runs in another thread."""
        return

    def bring_up(self) -> None:
        """The interfaces exist, and the hosts are configured meanwhile, on other threads."""
        return

    def start(self) -> None:
        """The lab's loop runs."""
        return

    def settled(self) -> bool:
        """Whether the groups will stay as they are until the next fault."""
        return True
