"""One look for every plot, with no display and no global matplotlib state."""

import io
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter

from hbdlab.core.files import write_file
from hbdlab.core.units import format_number

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F6D00", "#000000")
"""Mostly Okabe and Ito's colours, which colour-blind readers can tell apart."""
_DPI = 150


def new_figure(width_in: float = 7.0, height_in: float = 4.0) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    """Write PNG, SVG or PDF, as the suffix says."""
    write_file(path, rendered(figure, path.suffix.lstrip(".").lower()))


def rendered(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": "hbdlab"}):  # publishers reject the default Type 3 fonts
        figure.savefig(image, format=kind, dpi=_DPI)
    return image.getvalue()


def settle_layout(figure: Figure) -> None:
    """For a figure that becomes one PNG. Matplotlib would draw it twice, the first time only to lay it out."""
    FigureCanvasAgg(figure)
    figure.set_dpi(_DPI)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    figure.set_layout_engine(None)


def write_out_numbers(axis: Axis) -> None:
    """Label each tick whole, as 250,000 or 2.5 M. Matplotlib would put a factor such as 1e7 in the corner."""

    def words(value: float, _: int) -> str:
        large = max(map(abs, axis.get_view_interval())) >= 1e6
        return EngFormatter()(value) if large else format_number(value, 6)

    axis.set_major_formatter(FuncFormatter(words))


def plain(text: str) -> str:
    """A user's text as a label, so that matplotlib does not read dollar signs as mathematics."""
    return text.replace("$", r"\$")
