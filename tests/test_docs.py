"""The manual's links lead somewhere, and its index leads to every page."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).resolve().parents[1]
INDEX = ROOT / "docs/README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
LESSONS = sorted(ROOT.glob("experiments/lessons/*/README.md"))

CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
HEADING = re.compile(r"^#+ +(.+)$", re.MULTILINE)
INLINE_LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)")
LINK_DEFINITION = re.compile(r"^\[[^\]]+\]: +(\S+)", re.MULTILINE)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def relative_links(page):
    """The targets of a page's links and pictures, as written, except those on the web."""
    text = CODE_SPAN.sub("", prose(page))
    links = INLINE_LINK.findall(text) + LINK_DEFINITION.findall(text)
    return [link for link in links if not urlsplit(link).scheme]


def target(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, a hyphen for each space, and a number on a repeat."""
    found, seen = set(), Counter()
    for heading in HEADING.findall(prose(page)):
        words = INLINE_LINK.sub("", heading).strip().lower()
        name = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        found.add(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return found


def broken_links(page):
    broken = []
    for link in relative_links(page):
        file, anchor = target(page, link), unquote(urlsplit(link).fragment)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL, *LESSONS], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_the_index_links_every_page():
    linked = {target(INDEX, link) for link in relative_links(INDEX)}
    assert [page for page in MANUAL if page != INDEX and page not in linked] == []


@pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.parent.name)
def test_a_lesson_links_nothing_outside_the_folder_that_students_copy(page):
    assert [link for link in relative_links(page) if target(page, link).parent != page.parent] == []


def test_a_missing_file_or_heading_is_found_and_code_is_passed_over(tmp_path):
    (tmp_path / "other.md").write_text("# How `auto` chooses, and why\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n"
        "[a](other.md#how-auto-chooses-and-why) [b](other.md#twice-1) [c](#top) [d](https://example.org/none)\n"
        "`[e](in-a-span.md)`\n"
        "```\n[f](in-a-block.md)\n```\n"
        "![g](gone.png) [`h`](other.md#comment) [over two\nlines](#bottom)\n"
        "[i]: gone.md\n"
    )
    assert broken_links(page) == ["gone.png", "other.md#comment", "#bottom", "gone.md"]
