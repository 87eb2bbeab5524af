"""Run a command, and add the lines of source that its Python processes ran to coverage.py's data.

    python scripts/line_coverage/measure.py pytest tests/topologies
    coverage report

`coverage run` saves a process's lines when it exits, but a lab's processes end by SIGKILL. So here each statement is
compiled with a mark before it, which sets its line's byte in a file that every process has mapped. The mapping
outlasts forks, closed descriptors and new namespaces, and nothing is left to save at the end.

The lines are those that `coverage run` finds, except that an `except` or a `case` counts only once it has matched.
A file that is run as a script, and not imported or run with -m, is not measured.
"""

import ast
import marshal
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import coverage
import hook


def must_come_first(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())) | ast.ImportFrom("__future__"):
            return True
    return False


def mark(line: int, offset: int) -> ast.stmt:
    # Reading first keeps the processors from contending for the page once a line has run.
    byte = f"{hook.MARKS}[{offset + line}]"
    [statement] = ast.parse(f"if not {byte}: {byte} = 1").body
    return ast.increment_lineno(statement, line - 1)


def marked_block(block: list[ast.stmt], offset: int) -> list[ast.stmt]:
    first, rest = [], []
    for position, statement in enumerate(block):
        rest += [mark(node.lineno, offset) for node in (statement, *getattr(statement, "decorator_list", []))]
        (first if position == len(first) and must_come_first(statement) else rest).append(statement)
    return first + rest


def marked_code(source: Path, offset: int) -> bytes:
    tree = ast.parse(source.read_bytes(), source)
    for node in list(ast.walk(tree)):
        for field, block in ast.iter_fields(node):
            if isinstance(block, list) and block and isinstance(block[0], ast.stmt):
                setattr(node, field, marked_block(block, offset))
        if isinstance(node, ast.ExceptHandler | ast.match_case):
            node.body.insert(0, mark(getattr(node, "pattern", node).lineno, offset))
    return marshal.dumps(compile(tree, source, "exec"))


def prepare(sources: list[Path], folder: Path) -> dict[Path, slice]:
    """Fill ``folder`` with the hook, the marked code and the marks. Returns each source's bytes, by line from 0."""
    places, size = {}, 0
    for source in sources:
        (folder / hook.marked_name(source)).write_bytes(marked_code(source, size))
        places[source] = slice(size, size + 1 + len(source.read_bytes().splitlines()))
        size = places[source].stop
    (folder / hook.MARKS).write_bytes(bytes(size))
    shutil.copy(hook.__file__, folder / "sitecustomize.py")
    return places


def main(command: list[str]) -> int:
    project = coverage.Coverage()
    sources = [source for top in project.get_option("run:source_dirs") for source in Path(top).resolve().rglob("*.py")]
    with tempfile.TemporaryDirectory(prefix="line-coverage-") as folder:
        places = prepare(sources, Path(folder))
        search_path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        status = subprocess.call(command, env=os.environ | {"PYTHONPATH": search_path})
        marks = Path(folder, hook.MARKS).read_bytes()
    project.load()
    project.get_data().add_lines(
        {str(source): [line for line, ran in enumerate(marks[place]) if ran] for source, place in places.items()}
    )
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
