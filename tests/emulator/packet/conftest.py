import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import yaml


def scenario(faults=(), slowdown=256_000, job=None, **cluster):
    """Two TP-8 groups on six nodes, at 25 Mbit/s a GPU: light enough for several labs on two cores."""
    return {
        "cluster": {"nodes": 6, "dcn_rate": "6.4Tbps"} | cluster,
        "slowdown": slowdown,
        "job": {"tp": 8, "groups": 2, "dp": 2, "placement": "packed", "steps": 4, "tp_bytes": "256KiB"} | (job or {}),
        "faults": list(faults),
    }


@pytest.fixture(name="scenario")
def scenario_fixture():
    return scenario


class Launched:
    """``hbdlab run`` in the background."""

    def __init__(self, folder, document, options):
        folder.mkdir()
        (folder / "scenario.yaml").write_text(yaml.safe_dump(document))
        self.out = folder / "out"
        command = [sys.executable, "-P", "-m", "hbdlab", "run", "scenario.yaml", "--out", "out", "--json", *options]
        self.process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def descendants(self):
        """Each process of the lab: its name by its id."""
        found, parents = {}, [self.process.pid]
        for parent in parents:
            with suppress(OSError):
                for task in Path(f"/proc/{parent}/task").iterdir():
                    for pid in map(int, (task / "children").read_text().split()):
                        launcher = b"controllers.frameworks.launcher" in Path(f"/proc/{pid}/cmdline").read_bytes()
                        found[pid] = "controller" if launcher else Path(f"/proc/{pid}/comm").read_text().strip()
                        parents.append(pid)
        return found

    def wait_for_a_step(self):
        log = self.out / "events.jsonl"
        while not (log.exists() and '"steps"' in log.read_text()):
            assert self.process.poll() is None, self.process.stderr.read()
            time.sleep(0.05)

    def finish(self):
        """The exit status, the result and the standard error."""
        out, err = self.process.communicate(timeout=60)
        assert "Traceback" not in err
        return self.process.returncode, json.loads(out), err


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(document, *options):
        started.append(Launched(tmp_path / f"lab {len(started)}", document, options))
        return started[-1]

    yield start
    for lab in started:
        lab.process.kill()
        lab.process.communicate()
