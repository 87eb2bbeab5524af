"""The small pieces of markup that several parts of the page are made of."""

from hbdlab.core.markup import Html, tag
from hbdlab.experiments.report.told import ToldRun


def letter_of(run: ToldRun) -> str:
    return tag("span", run.letter, class_="letter") if run.letter else ""


def card(title: str, *content: str, letter: str = "", name: str = "") -> Html:
    return tag("section", tag("h2", letter, title), *content, class_=f"card {name}".strip())


def hint(text: str) -> Html:
    return tag("p", text, class_="hint")


def jump(run: ToldRun, text: str, moment: int, part: str = "", *, tab_stop: bool = True) -> Html:
    """A button that takes the slider to one of the run's moments, and the drawings to a part."""
    place = {"data_run": str(run.index), "data_moment": str(moment), "data_find": part}
    return tag("button", text, type="button", class_="jump", tabindex="0" if tab_stop else "-1", **place)
