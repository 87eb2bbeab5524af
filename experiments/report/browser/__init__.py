"""What the browser runs: the page's markup, its style and its scripts. ``page.py`` joins them into one file.

``replay.js`` holds a run's state at one moment. Each panel is a function of that state, and ``panels.js`` draws them
all again whenever it changes. Start at ``player.js``, which changes it.
"""

from pathlib import Path

SCRIPTS = (
    *("dom.js", "units.js", "replay.js", "parts.js"),
    *("ring.js", "pools.js", "overview.js", "fabric.js", "loads.js", "tree.js"),
    *("chart.js", "throughput.js", "work.js", "recovery.js"),
    *("stops.js", "panels.js", "search.js", "tables.js", "player.js"),
)
"""In the order in which they are joined. They share one scope."""


def source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
