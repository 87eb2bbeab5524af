"""Rules for the names in the source tree."""

import ast
import sys
from collections import defaultdict
from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOP_FOLDERS = ("hbdlab", "topologies", "controllers", "emulator", "experiments")
# rglob does not enter the links in hbdlab/, so each file is here once.
SOURCES = sorted(path.relative_to(ROOT) for top in TOP_FOLDERS for path in (ROOT / top).rglob("*.py"))


def module_level_classes(node):
    """Those under an ``if`` or a ``try`` included."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield from module_level_classes(child)


def test_no_module_or_package_hides_one_of_the_standard_library():
    """A script's own folder comes first on its path, so a script beside such a module would import the wrong one."""
    hiding = [str(path) for path in SOURCES if sys.stdlib_module_names.intersection(path.with_suffix("").parts)]
    assert not hiding, f"these have, or lie in, a name of the standard library's: {', '.join(hiding)}"


def test_setup_cfg_lists_every_package():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {".".join(path.parent.parts) for path in SOURCES}
    packages = {name if name.split(".")[0] == "hbdlab" else f"hbdlab.{name}" for name in folders}
    assert set(setup["options"]["packages"].split()) == packages


def test_no_two_classes_have_one_name():
    homes = defaultdict(list)
    for path in SOURCES:
        if not path.is_relative_to("experiments/lessons"):
            for node in module_level_classes(ast.parse((ROOT / path).read_bytes())):
                homes[node.name].append(f"{path}:{node.lineno}")
    twins = [f"{name}: {', '.join(places)}" for name, places in sorted(homes.items()) if len(places) > 1]
    assert not twins, "give each of these classes a name of its own:\n" + "\n".join(twins)
