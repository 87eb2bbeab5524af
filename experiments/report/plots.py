"""The two plots of every run: the topology, and throughput over time."""

from pathlib import Path

from hbdlab.core.plotting import save_figure
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.throughput_plot import throughput_figure
from hbdlab.experiments.report.told import ToldRun
from hbdlab.experiments.report.topology_plot import topology_figure


def plot_run(run: SavedRun, folder: Path) -> None:
    told = ToldRun(run)
    save_figure(topology_figure(told), folder / "topology.png")
    save_figure(throughput_figure(told), folder / "throughput.png")
