"""What users stored with a release opens whole in this one. Add a folder for each release, and never edit one."""

import json
import shutil
from pathlib import Path

import pytest

import hbdlab
from hbdlab.experiments.result.builder import ResultBuilder
from hbdlab.experiments.result.log import LogReader
from hbdlab.experiments.result.stored import load_result
from hbdlab.topologies.wiring import read_wiring, wiring_document

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)


def contains(new, old):
    """Later releases may add keys, and nothing else."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_its_scenario_and_its_result_run_again_as_they_were_resolved(release):
    stored = json.loads((release / "result.json").read_text())
    for source in (release / "scenario.yaml", release / "result.json"):
        result = hbdlab.run(source, engine="flow")
        assert contains(result["scenario"], stored["scenario"])
        assert (result["groups"], result["steps_done"]) == (stored["groups"], stored["steps_done"])
        assert set(stored) - {"lab"} <= set(result)


def test_its_run_gives_a_report_with_every_event_read(release, tmp_path, cli):
    from hbdlab.experiments.report.saved import read_run

    shutil.copytree(release, tmp_path / "run")
    cli("report", "run")
    assert "fail n1" in (tmp_path / "run/report.html").read_text()
    assert read_run(release).log.unreadable_lines == 0


def test_its_result_loads_whole_and_its_log_builds_the_same_one(release):
    stored = json.loads((release / "result.json").read_text())
    assert contains(load_result(release / "result.json").document(), stored)
    scenario = hbdlab.load_scenario(stored["scenario"])
    builder = ResultBuilder(scenario, stored["engine"], scenario.slowdown)
    for event in LogReader(release / "events.jsonl"):
        builder.add(event)
    rebuilt = builder.result(startup_s=stored["startup_s"]).document()
    assert contains(rebuilt | {"version": stored["version"]}, stored)


def test_its_wiring_file_means_the_same(release):
    stored = json.loads((release / "wiring.json").read_text())
    assert contains(wiring_document(*read_wiring(release / "wiring.json")), stored)
