"""A run's plots: the topology, throughput over time, and where it has them its several jobs and a model's step."""

import io
from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from hbdlab.core.plotting import new_figure, rendered, settle_layout
from hbdlab.experiments.report.jobs_plots import jobs_figure, traffic_figure
from hbdlab.experiments.report.step_plot import step_figure
from hbdlab.experiments.report.throughput_plot import throughput_figure
from hbdlab.experiments.report.told import ToldJobs, ToldRun
from hbdlab.experiments.report.topology_plot import topology_figure


def pictures(run: ToldRun) -> dict[str, Callable[[], bytes]]:
    """By the name of its file, what draws each."""
    figures = {"topology.png": partial(topology_figure, run)}
    if isinstance(run, ToldJobs):
        figures |= {"jobs.png": partial(jobs_figure, run), "throughput.png": partial(traffic_figure, run)}
    else:
        figures["throughput.png"] = partial(throughput_figure, run)
    if run.traced and run.step_chart:
        figures["step.png"] = partial(step_figure, run.step_chart, *run.traced)
    return {name: partial(_png, figure) for name, figure in figures.items()}


def _png(build: Callable[[], Figure]) -> bytes:
    figure = build()
    settle_layout(figure)
    return rendered(figure, "png")


def warm_up() -> None:
    """Matplotlib loads its back end and its fonts for the first picture, however small."""
    figure = new_figure(1, 1)
    figure.text(0, 0, "hbdlab")
    figure.savefig(io.BytesIO(), format="png")
