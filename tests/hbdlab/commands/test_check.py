import csv
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hbdlab.experiments.check.submissions import find_submissions

APPS = Path(__file__).parents[2] / "experiments/check/apps"
SMALL = ("--scenario", "small.yaml", "--level", "basic", "--deadline", "400ms")


@pytest.fixture(autouse=True)
def small(tmp_path):
    (tmp_path / "small.yaml").write_text("cluster: {nodes: 5}\njob: {tp: 8}\n")


def test_a_failure_is_explained_saved_and_replayed_by_the_command_that_is_printed(cli, tmp_path):
    text = cli("check", APPS / "never_deletes.py", *SMALL, "--junit", "ci.xml", status=1).stdout
    assert text.startswith("legal-bundles fails on 5 nodes, K=2, 2 x TP-8\n\nWhat happened:\n  1. fail n0\n")
    assert "n1 is lit towards n0, which is dead" in text
    (folder,) = (tmp_path / "results").iterdir()
    saved = json.loads((folder / "check.json").read_text())
    assert (saved["passed"], saved["violations"][0]["invariant"]) == (False, "legal-bundles")
    (failure,) = ElementTree.parse(tmp_path / "ci.xml").iterfind("testsuite/testcase/failure")
    assert (failure.get("type"), failure.text in text) == ("legal-bundles", True)
    replay = shlex.split(text.partition("Replay it on packets: hbdlab ")[2].splitlines()[0])
    recoveries = json.loads(cli(*replay, "--engine", "flow", "--json").stdout)["recoveries"]
    assert [recovery["fault"] for recovery in recoveries] == ["fail n0"]


def test_a_pass_prints_one_json_document_and_leaves_no_files(cli, tmp_path):
    result = json.loads(cli("check", "builtin", *SMALL, "--json").stdout)
    assert (result["passed"], result["violations"], result["events"]) == (True, [], 10)
    assert not (tmp_path / "results").exists()


def test_a_folder_is_graded_into_one_table_in_which_a_hang_or_a_crash_costs_only_its_own_row(cli, tmp_path):
    folder = tmp_path / "class of 2027"
    (folder / "ben").mkdir(parents=True)
    shutil.copy(APPS / "plain.py", folder / "ada.py")
    for name in ("plain.py", "spares_in_loopback.py"):
        shutil.copy(APPS / name, folder / "ben")
    (folder / "cy.py").write_text("import time\ntime.sleep(999)\n")
    (folder / "=dee.py").write_text("raise SystemExit('\\x1b[2J<gone>')\n")
    cli("check", folder, *SMALL, "--out", "marks", "--jobs", 4, status=1)
    with (tmp_path / "marks/grades.csv").open() as file:
        rows = {row["submission"]: row for row in csv.DictReader(file)}
    columns = ("passed", "score", "alive", "ring-size", "all-groups")
    assert {name: [row[column] for column in columns] for name, row in rows.items()} == {
        "ada.py": ["True", "1.0", "1.0", "1.0", "1.0"],
        "ben": ["False", "0.0", "1.0", "0.0", "1.0"],
        "cy.py": ["False", "0.0", "0.0", "0.0", "0.0"],
        "'=dee.py": ["False", "0.0", "0.0", "0.0", "0.0"],
    }
    assert "hangs" in rows["cy.py"]["first_problem"]
    assert len(ElementTree.parse(tmp_path / "marks/junit.xml").findall("testsuite")) == 4
    assert "a spare must be dark" in (tmp_path / "marks/submissions/ben/check.txt").read_text()


def test_submissions_are_told_from_their_modules_and_from_clutter(tmp_path):
    app = "from ryu.base import app_manager\nimport rings\nclass A(app_manager.RyuApp): pass\n"
    files = {
        "ada.py": app,
        "rings.py": "def pack(): pass",
        "unfinished.py": "def decide(",
        "._ada.py": "\0",
        "notes.txt": "",
        "__MACOSX/ada.py": app,
        "ben/lesson 4/mine.py": app,
        "ben/lesson 4/test_mine.py": "import mine",
        "ben/.venv/lib/other.py": app,
        "cy/app.py": app,
        "cy/old.py": app,
        "dee/one.py": app,
        "dee/two.py": app,
        "eve/essay.pdf": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert {each.name: each.problem[:24] or each.app.name for each in find_submissions(tmp_path)} == {
        "ada.py": "ada.py",
        "ben": "mine.py",
        "cy": "app.py",
        "dee": "the folder holds several",
        "eve": "no Python file in the fo",
        "unfinished.py": "unfinished.py",
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "no controller to check"),
        (("missing.py",), "missing.py does not exist"),
        ((".",), "holds no submissions"),
        (("builtin", "--level", "basik"), "did you mean basic"),
        (("builtin", "--deadline", "nan"), "--deadline"),
        (("builtin", "--scenario", "small.yaml", "--set", "cluster.nodes=99", "--exhaustive"), "at most 24"),
        (("builtin", "--out", "."), "already holds files"),
    ],
)
def test_bad_input_is_named_before_anything_starts(cli, tmp_path, arguments, words):
    assert words in cli("check", *arguments, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["small.yaml"]


def test_the_pytest_fixture_passes_a_right_app_and_fails_a_wrong_one_with_the_explanation(tmp_path):
    (tmp_path / "test_mine.py").write_text(f"""
import pytest

@pytest.mark.parametrize("name", ["plain.py", "open_ends.py"])
def test_it(hbdlab_check, name):
    assert hbdlab_check({str(APPS)!r} + "/" + name, scenario="small.yaml", level="basic", deadline=0.4)["events"] == 10
""")
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", "scratch"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in output
    assert "closed-rings: bundle 1 of n0 is dark" in output


def test_a_rival_has_no_controller_to_check(cli):
    refusal = cli("check", "builtin", "--scenario", "failover", "--set", "cluster.fabric=nvl-36", status=2).stderr
    assert "cluster.fabric: nvl-36 has no circuits" in refusal
