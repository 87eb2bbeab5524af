"""SimGrid as the flow engine's oracle and peer.

Debian's python3-simgrid is importable only by the system's Python, and one process runs one simulation. So ``ask``
runs this file there, with the question on standard input.
"""

import json
import subprocess
import sys
import time

SYSTEM_PYTHON = "/usr/bin/python3"
PLAIN_MAX_MIN = ["network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0"]


def available():
    try:
        return subprocess.run([SYSTEM_PYTHON, "-I", "-c", "import simgrid"], capture_output=True).returncode == 0
    except OSError:
        return False


def ask(**question):
    """``links`` (bytes a second) and ``flows`` ([start, bytes, links]); or ``ranks``, ``size``, ``rate``, ``latency``.

    The answer has ``ends``, the simulated time at which each flow or the ring ended, and the simulation's ``wall_s``.
    """
    done = subprocess.run([SYSTEM_PYTHON, "-I", __file__], input=json.dumps(question), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"SimGrid failed: {done.stderr}")
    return json.loads(done.stdout)


class _Platform3:
    """Builds a simulation in the words of SimGrid 3, which Debian 12 and Ubuntu 24.04 have."""

    def __init__(self, simgrid, engine):
        self.zone = simgrid.NetZone.create_full_zone("zone")
        self.add_host = self.zone.create_host
        self.add_link = self.zone.create_link
        self.add_actor = simgrid.Actor.create

    def add_route(self, source, target, links):
        self.zone.add_route(source.netpoint, target.netpoint, None, None, links, False)


class _Platform4:
    """The same in those of SimGrid 4, which Debian 13 has."""

    def __init__(self, simgrid, engine):
        self.zone = engine.netzone_root.add_netzone_full("zone")
        self.add_host = self.zone.add_host
        self.add_link = self.zone.add_link
        self.add_actor = engine.add_actor

    def add_route(self, source, target, links):
        self.zone.add_route(source, target, links, False)


def _flows(simgrid, platform, ends, links, flows):
    cables = [platform.add_link(f"l{index}", rate).seal() for index, rate in enumerate(links)]

    def send(index, source, target):
        simgrid.this_actor.sleep_until(flows[index][0])
        simgrid.Comm.sendto(source, target, int(flows[index][1]))
        ends[index] = simgrid.Engine.clock

    actors = []
    for index, (_, _, path) in enumerate(flows):
        source, target = (platform.add_host(f"{end}{index}", 1).seal() for end in "st")
        route = [simgrid.LinkInRoute(cables[link]) for link in path]
        platform.add_route(source, target, route)
        actors.append((source, send, index, source, target))
    return actors


def _ring_all_reduce(simgrid, platform, ends, ranks, size, rate, latency):
    hosts = [platform.add_host(f"h{rank}", 1).seal() for rank in range(ranks)]
    for rank, host in enumerate(hosts):
        link = simgrid.LinkInRoute(platform.add_link(f"l{rank}", rate).set_latency(latency).seal())
        platform.add_route(host, hosts[(rank + 1) % ranks], [link])

    def wait_for_all(transfers):
        if hasattr(simgrid, "ActivitySet"):  # since SimGrid 3.35
            simgrid.ActivitySet(transfers).wait_all()
        else:
            simgrid.Comm.wait_all(transfers)

    # One actor drives every rank. An actor for each is a thread for each, which makes SimGrid many times slower.
    def reduce():
        pairs = list(zip(hosts, hosts[1:] + hosts[:1], strict=True))
        for _ in range(2 * (ranks - 1)):
            wait_for_all([simgrid.Comm.sendto_async(*pair, size // ranks) for pair in pairs])
        ends[0] = simgrid.Engine.clock

    return [(hosts[0], reduce)]


def _answer(question):
    import simgrid

    engine = simgrid.Engine(["peer", *(f"--cfg={setting}" for setting in PLAIN_MAX_MIN)])
    began, ends = time.perf_counter(), {}
    platform = (_Platform4 if hasattr(engine, "add_actor") else _Platform3)(simgrid, engine)
    actors = (_flows if "flows" in question else _ring_all_reduce)(simgrid, platform, ends, **question)
    platform.zone.seal()
    for actor in actors:
        platform.add_actor("actor", *actor)
    engine.run()
    return {"ends": [ends[index] for index in range(len(actors))], "wall_s": time.perf_counter() - began}


if __name__ == "__main__":
    print(json.dumps(_answer(json.load(sys.stdin))))
