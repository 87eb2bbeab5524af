"""One life of the program: from the routes and the start of its ranks until the last of its processes has gone."""

import asyncio
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hbdlab.emulator.job.program import Program
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.network.devices import DCN_DEVICE, MTU
from hbdlab.emulator.packet.network.host_names import publish_names
from hbdlab.emulator.packet.network.ring_routes import RingRoutes
from hbdlab.emulator.packet.program import failures
from hbdlab.emulator.packet.program.failures import ProgramFailure
from hbdlab.emulator.packet.program.launchers import Mpirun, RankLauncher, RankOrder, Torchrun, check_tools
from hbdlab.emulator.packet.program.output import ProcessOutput
from hbdlab.emulator.packet.program.placing import RankPlaces
from hbdlab.emulator.packet.program.vitals import Vitals

_GRACE_S = 3.0
"""From SIGTERM to SIGKILL."""
_POLL_S = 0.005
_SAMPLE_S = 0.25
_SAMPLE_S_PER_RANK = 0.01
_OTHERS_FAIL_S = 0.3
"""How long after a rank has failed the lab waits, in case it was only the first to notice another's failure."""


class Launches:
    """What the launches of one job have in common."""

    def __init__(self, program: Program, lab: Lab[LabHbd], name: str) -> None:
        self.program, self.lab, self._name = program, lab, name
        self.count = 0
        check_tools(program)
        publish_names(lab.spec.cluster)
        self.folder = Path(tempfile.mkdtemp(prefix="program", dir="/run"))  # the sandbox's own, which ends with it
        (self.folder / "scratch").mkdir()

    def next(self, places: RankPlaces) -> "ProgramLaunch":
        self.count += 1
        return ProgramLaunch(self, places)

    def variables(self) -> dict[str, str]:
        return {
            "TORCHELASTIC_RESTART_COUNT": str(self.count - 1),
            "TORCHELASTIC_MAX_RESTARTS": str(self.program.max_restarts),
            "TORCHELASTIC_RUN_ID": self._name or "none",
            "HBDLAB_SCRATCH": str(self.folder / "scratch"),
            # This only chooses the address that a rank listens on. The routes choose the port.
            "GLOO_SOCKET_IFNAME": DCN_DEVICE,
            "PYTHONUNBUFFERED": "1",
        }

    def log(self, process: str) -> Path:
        return self.lab.options.logs / (f"{self._name}.{process}.log" if self._name else f"{process}.log")


class ProgramLaunch:
    def __init__(self, launches: Launches, places: RankPlaces) -> None:
        self.places = places
        self._launches, self._program, self._lab = launches, launches.program, launches.lab
        self._number, self._variables = launches.count, launches.variables()
        self._folder = launches.folder / str(self._number)
        lab = launches.lab
        self._processes = lab.injector.processes
        self._routes = RingRoutes(lab.spec, for_a_while=True)
        self._outputs: list[ProcessOutput] = []
        self.vitals = Vitals(places.gpus, lab.counters, self._processes)
        self.stepping_s = self.held_up_s = 0.0
        """The time since its first step, and for how much of it the mean rank waited for a processor."""
        self._sampled_at = time.monotonic()
        self._sampled_steps = False
        self._quiet_s = 0.0
        self._received = 0
        self._stepped_at: float | None = None

    async def start(self, hear: Callable[[list[str]], None]) -> None:
        """``hear`` is given rank 0's lines."""
        self._folder.mkdir()
        await asyncio.to_thread(self._routes.follow, self.places.routes, ())
        self._orders: list[RankOrder] = []
        for rank, own in enumerate(self.places.variables()):
            host = self.places.host(rank)
            output = self._output(f"rank{rank}", host)
            self._orders.append(RankOrder(host, self._variables | own, output))
        self._orders[0].output.listener = hear
        self._launcher: RankLauncher = Torchrun(self._program, self._orders)
        if self._program.launcher == "mpi":
            output = self._output("mpirun", self.places.host(0))
            self._launcher = Mpirun(self._program, self._orders, self._folder, output)
        for rank in range(len(self._orders)):
            self._launcher.start(rank)
            await asyncio.sleep(0)

    def _output(self, process: str, host: str) -> ProcessOutput:
        heading = f"launch {self._number}, on {host}"
        self._outputs.append(ProcessOutput(self._folder / process, self._launches.log(process), heading))
        return self._outputs[-1]

    @property
    def succeeded(self) -> bool:
        exits = self._launcher.exits
        return len(exits) == len(self._orders) and not any(each.status for each in exits.values())

    def stepped(self) -> None:
        self._stepped_at = time.monotonic()

    def check(self, *, excused: bool) -> ProgramFailure | None:
        """Call it often. While it is ``excused``, a program that shows no sign of life is not to blame."""
        launcher = self._launcher
        launcher.poll()
        if failed_at := [each.at for each in launcher.exits.values() if each.status]:
            if launcher.running and time.monotonic() < min(failed_at) + _OTHERS_FAIL_S:
                return None
            for output in self._outputs:
                output.read()
            return failures.crash(self._orders, launcher.exits, launcher.own_words())
        if self.succeeded:
            self._outputs[0].flush()
            return None
        if time.monotonic() - self._sampled_at > max(_SAMPLE_S, _SAMPLE_S_PER_RANK * len(self._orders)):
            self._sample(excused)
        if self._quiet_s < self._program.timeout_s:
            return None
        return failures.hang(self._orders, launcher.exits, self._program.timeout_s, steps=bool(self._stepped_at))

    def _sample(self, excused: bool) -> None:
        seconds, held_up_s = self.vitals.sample_waits()
        if self._sampled_steps and not excused:
            self.stepping_s += seconds
            self.held_up_s += held_up_s
        self._sampled_steps = bool(self._stepped_at) or not self._program.progress
        # Once there are steps, only they count: a rank may well say for ever that it is waiting.
        sign_at = self._stepped_at or max(order.output.spoke_at or 0.0 for order in self._orders)
        received = self.vitals.traffic().received
        if excused or sign_at > self._sampled_at or received - self._received > MTU * len(self._orders):
            self._quiet_s, self._received = 0.0, received
        else:  # many ranks on few processors are slow to start, and that is no hang
            self._quiet_s += seconds if self._stepped_at else seconds - held_up_s
        self._sampled_at = time.monotonic()

    async def end(self) -> None:
        """As torchrun ends its workers. Those of a dead or a hung node hear nothing, and so can save nothing."""
        gpus, health = self.places.gpus, self._lab.injector.health
        self._launcher.dismiss()
        self._processes.kill(gpu for gpu in gpus if gpu[0] in health.dead | health.hung)
        self._processes.send(signal.SIGTERM, gpus)
        kill_at = time.monotonic() + _GRACE_S
        while self._processes.on(gpus) or self._launcher.running:
            if time.monotonic() > kill_at or not self._processes.on(gpus):
                self._launcher.kill()
                self._processes.kill(gpus)
            await asyncio.sleep(_POLL_S)
        for output in self._outputs:
            output.close()
        shutil.rmtree(self._folder, ignore_errors=True)  # it is in memory
        await asyncio.to_thread(self._routes.withdraw)
