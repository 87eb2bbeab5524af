"""The files of a run's output folder. Others that the user keeps there are left alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from hbdlab.core.files import give_to_the_caller, write_file, write_json, writing
from hbdlab.core.forks import prepared_meanwhile
from hbdlab.core.waits import working
from hbdlab.emulator.event_lines import event_checks
from hbdlab.experiments.result.log import LOG_NAME, LogWriter
from hbdlab.experiments.result.model import RunResult
from hbdlab.experiments.result.stored import RESULT_NAME, prepare_to_load
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.wiring import wiring_document

_OWN_FILES = (
    *(RESULT_NAME, LOG_NAME, "wiring.json", "report.html", "topology.png", "throughput.png", "logs/*.log"),
    "jobs.png",
    *("step.png", "step.perfetto.json"),
    *("openflow.pcap", "n*[0-9]-n*[0-9].pcap", "tor*[0-9]-agg*[0-9].pcap", "agg*[0-9]-core*[0-9].pcap"),
)
_MOST_NODES_WIRED = 512


def begin_log(folder: Path) -> LogWriter:
    """Also clears what an earlier run left, which must not lie beside the new log."""
    with writing(folder / LOG_NAME):
        remove_own_files(folder)
    return LogWriter(folder / LOG_NAME)


def remove_own_files(folder: Path) -> None:
    for path in _own_files(folder):
        path.unlink()
    with suppress(OSError):  # absent, or the user keeps something there
        (folder / "logs").rmdir()


def _own_files(folder: Path) -> list[Path]:
    return [path for pattern in _OWN_FILES for path in folder.glob(pattern)]


def write_result(folder: Path, result: RunResult) -> None:
    write_json(folder / RESULT_NAME, result.document())
    for path in _own_files(folder):  # the lab wrote the logs and the captures
        give_to_the_caller(path)


def write_wiring(folder: Path, cluster: Cluster, demand: Demand) -> None:
    if isinstance(cluster.hbd, KHopRing) and cluster.hbd.nodes <= _MOST_NODES_WIRED:
        write_json(folder / "wiring.json", wiring_document(cluster, demand))


@contextmanager
def drawing(folder: Path, processes: int, *, prepare_now: bool) -> Iterator[Callable[[], None]]:
    """Gives what writes the plots and the report. They are drawn from the files, as ``hbdlab report`` draws them.

    With ``prepare_now``, another process meanwhile does all of that which does not depend on the run.
    """
    with prepared_meanwhile(_warm_up, partial(_draw, folder, processes), processes if prepare_now else 1) as draw:

        def write() -> None:
            with working("writing the plots and the report"):
                for name, content in draw().items():
                    write_file(folder / name, content)

        yield write


def _warm_up() -> None:
    from hbdlab.experiments.report import plots

    prepare_to_load()
    event_checks()
    plots.warm_up()


def _draw(folder: Path, processes: int) -> dict[str, bytes]:
    # These are slow to import, and a run without a folder does not need them.
    from hbdlab.experiments.report import drawn_files
    from hbdlab.experiments.report.saved import read_run
    from hbdlab.experiments.report.told import tell

    (run,) = tell([read_run(folder)])
    return drawn_files(run, processes=processes)
