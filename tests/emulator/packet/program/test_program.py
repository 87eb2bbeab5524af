"""Real programs as the job. Nothing here depends on how fast they start: what is expected is read from their logs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hbdlab
from hbdlab.emulator.events import SectionFigures, Steps
from hbdlab.experiments.live.live_run import LiveRun
from hbdlab.experiments.report import write_page
from hbdlab.experiments.report.saved import read_run
from hbdlab.experiments.report.told import ToldRun
from hbdlab.experiments.result.rebuilt import rebuild_result
from hbdlab.experiments.run.runner import RunOptions
from hbdlab.experiments.scenario import load_scenario
from hbdlab.topologies.faults import Fault

pytestmark = [pytest.mark.packets, pytest.mark.any_pace]

HERE = Path(__file__).parent
SOCKETS = f"{sys.executable} -S sockets.py"
PROGRESS = r"step (\d+)"


def scenario(command, faults=(), cluster=None, **job):
    return {
        "cluster": {"nodes": 3, "dcn_rate": "6.4Tbps"} | (cluster or {}),
        "slowdown": 256_000,
        "job": {"tp": 8, "groups": 1, "placement": "packed", "command": command, "folder": str(HERE)} | job,
        "faults": list(faults),
    }


def shell(script):
    return ["sh", "-c", script]


@pytest.fixture
def run(tmp_path, blank_pictures):
    def run(document):
        with blank_pictures():
            return hbdlab.run(document, out=tmp_path / "out")

    return run


@pytest.fixture
def log(tmp_path):
    """What a rank printed in each launch."""
    return lambda name: re.split("--- launch.*\n", (tmp_path / f"out/logs/{name}.log").read_text())[1:]


def failure_of(document):
    with pytest.raises(hbdlab.ExperimentError) as failure:
        hbdlab.run(document)
    assert failure.value.result["status"] == "failed"
    return str(failure.value), failure.value.result


def fail_n1_after_a_step(scenario, step, out):
    """By a click in the live view: a fault of the scenario would race with the program's start."""
    live, clicked = LiveRun(scenario, RunOptions()), []

    def watch(event):
        if isinstance(event, Steps) and event.step >= step and live.takes_clicks and not clicked:
            clicked.append(event)
            live.click((Fault(0, "fail", (1,)),))
        elif isinstance(event, SectionFigures) and event.figures.get("exit_code") == 0:
            live.end()

    out.mkdir()
    return live.execute(out, watch).document()


def test_a_program_loses_a_node_and_goes_on_from_its_checkpoint_on_the_bypass(blank_pictures, log, tmp_path):
    command = f"{SOCKETS} --steps 4 --tp 100000 --save-every 3 --endless-launches 1"
    with blank_pictures():
        result = fail_n1_after_a_step(load_scenario(scenario(command, progress=PROGRESS)), 4, tmp_path / "out")
    assert (result["program"]["restarts"], result["program"]["exit_code"]) == (1, 0)
    hosts = [re.match(r"rank \d of 8 on (\w+), local (\d), restart 1", log(f"rank{rank}")[-1]) for rank in range(8)]
    assert sorted(match[1] for match in hosts) == [f"n{node}g{gpu}" for node in (0, 2) for gpu in range(4)]
    assert all(match[1][-1] == match[2] for match in hosts)
    steps = list(map(int, re.findall(PROGRESS, log("rank0")[-1])))
    assert (steps[0] > 3, steps[0] % 3, result["steps_done"]) == (True, 1, steps[-1])
    launch = result["program"]["launches"][-1]
    assert launch["hbd_bytes"] > 4 * 8 * 100_000 > 4 * launch["dcn_bytes"]  # the first launch's sockets linger
    [recovery] = result["recoveries"]
    assert recovery["resume_ms"] > recovery["outage_ms"] + 50
    assert result["goodput"]["restarting"] > 0
    assert result["goodput"]["rows"] == []

    out = tmp_path / "out"
    assert rebuild_result(out / "events.jsonl").document() == result | {"startup_s": None}
    page = (out / "report.html").read_text()
    assert "The bypass took" in page
    assert "Damaged log" not in page


@pytest.mark.parametrize(
    ("cluster", "hbd_share"),
    [
        ({"fabric": "khop"}, 1),
        pytest.param({"fabric": "nvl-36"}, 1, marks=pytest.mark.slow),
        pytest.param({"fabric": "sip-ring"}, 1, marks=pytest.mark.slow),
        pytest.param({"fabric": "fat-tree"}, 0, marks=pytest.mark.slow),
        ({"fabric": "switch", "domain": 4}, 0.75),  # two of 8 hops join the nodes
    ],
)
def test_the_hbd_carries_what_stays_in_a_group_and_the_dcn_what_leaves_it(cluster, hbd_share):
    command = f"{SOCKETS} --steps 2 --tp 300000 --dp 100000"
    result = hbdlab.run(scenario(command, cluster=cluster | {"nodes": 4}, groups=2, progress=PROGRESS))
    tp, dp, program = 2 * 16 * 300_000, 2 * 16 * 100_000, result["program"]
    # Were the ranks not in ring order, others would relay their bytes, and count them too.
    assert program["hbd_bytes"] == pytest.approx(1.025 * tp * hbd_share, rel=0.025)
    assert program["dcn_bytes"] == pytest.approx(1.03 * (dp + tp * (1 - hbd_share)), rel=0.03)
    # These are counted at the other end of the DCN's links.
    assert result["dp"]["bytes"] == pytest.approx(program["dcn_bytes"], rel=0.01)
    assert (result["steps_done"], result["goodput"]["share"]) == (2, pytest.approx(1))


def test_a_crash_names_the_rank_that_failed_first_and_its_last_lines():
    script = 'case $RANK in 5) echo one; printf "\\033[1mtwo" >&2; kill -SEGV $$;; *) exec sleep 60;; esac'
    message, result = failure_of(scenario(shell(script)))
    assert re.fullmatch(r"rank 5 on n\dg\d was killed by signal 11 .*rank5.log:\n  \| one\n  \| two", message, re.S)
    assert (result["program"]["restarts"], result["program"]["exit_code"], result["goodput"]["share"]) == (0, 139, 0)


def test_a_hang_shows_the_odd_rank_out():
    script = 'case $RANK in 3) echo reading the disk;; *) echo "rank $RANK waits";; esac; exec sleep 60'
    message, result = failure_of(scenario(shell(script), timeout="1s"))
    first, odd, words, *_ = message.splitlines()
    assert ("hangs" in first, odd.startswith("rank 3 on "), words) == (True, True, "  | reading the disk")
    assert result["program"]["exit_code"] is None


def test_a_missing_program_is_named():
    message, result = failure_of(scenario("no-such-program --fast"))
    assert "rank 0 on n0g" in message
    assert "no program 'no-such-program' in PATH" in message
    assert result["program"]["exit_code"] == 127


def test_only_survivors_hear_sigterm_and_restarts_run_out(tmp_path):
    script = 'host=$(hostname); trap ": >heard-$host; exit" TERM; : >began-$host; sleep 60 & wait'
    document = scenario(shell(script), [{"at": 1, "fail": "n1"}], max_restarts=0, folder=str(tmp_path))
    message, result = failure_of(document)
    assert "may have only 0 restarts" in message
    assert result["program"]["restarts"] == 0
    heard = {file.name.removeprefix("heard-") for file in tmp_path.glob("heard-*")}
    began = {file.name.removeprefix("began-") for file in tmp_path.glob("began-*")}
    assert {host for host in began if host.startswith("n0")} <= heard <= {"n0g0", "n0g1", "n0g2", "n0g3"}


def test_a_hung_node_is_found_by_the_detector_and_the_program_restarts_without_it():
    only_this_launch_has_a_folder = '[ "$(cd "$HBDLAB_SCRATCH/.." && echo *)" = "2 scratch" ]'
    script = f'[ "$TORCHELASTIC_RESTART_COUNT" != 0 ] || exec sleep 60; {only_this_launch_has_a_folder}'
    detector = {"detector": {"heartbeat": "100ms", "timeout": "600ms"}}
    result = hbdlab.run(scenario(shell(script), [{"at": 0.2, "hang": "n1"}]) | detector)
    assert (result["program"]["restarts"], result["groups"]) in ((1, [["n0", "n2"]]), (1, [["n2", "n0"]]))
    assert result["recoveries"][0]["outage_ms"] > 400


@pytest.mark.slow
def test_a_program_goes_on_with_fewer_groups_and_takes_a_repaired_one_back_without_spending_a_restart():
    script = 'echo $WORLD_SIZE; [ $WORLD_SIZE = 8 -a "$TORCHELASTIC_RESTART_COUNT" != 0 ] || exec sleep 60'
    faults = [{"at": 0.2, "fail": "n1"}, {"at": 2, "repair": "n1"}]
    result = hbdlab.run(scenario(shell(script), faults, {"nodes": 2}, tp=4, groups=2, patience=0, max_restarts=1))
    ranks = [launch["ranks"] for launch in result["program"]["launches"]]
    assert ranks in ([8, 4, 8], [8, 8])  # on a very busy machine the repair comes first
    assert result["program"]["exit_code"] == 0


def test_a_program_among_jobs_starts_late_and_starts_again_when_it_is_resized(run, log):
    script = 'echo "$WORLD_SIZE ranks in groups of $HBDLAB_TP"; [ $HBDLAB_TP = 8 ] || exec sleep 60'
    mine = scenario(shell(script), max_restarts=0)["job"] | {"name": "mine", "tp": 4, "start": 0.2}
    other = {"name": "other", "tp": 4, "groups": 1, "steps": 3, "tp_bytes": "64KiB"}
    document = scenario("") | {"jobs": [other, mine | {"resize": {"at": 2, "tp": 8}}], "job": None}
    other, mine = run(document)["jobs"]
    assert (other["status"], other["tp"]["wrong"], "program" in other) == ("done", 0, False)
    assert (mine["status"], mine["program"]["exit_code"], list(map(len, mine["groups"]))) == ("done", 0, [2])
    assert log("mine.rank7")[-1].startswith("8 ranks in groups of 8")


def test_in_the_shell_a_dead_nodes_processes_die_a_hung_nodes_stop_and_no_command_starts(tmp_path):
    def states(lab):
        hosts = "n0g0", "n1g0", "n2g1"
        start = "setsid sh -c 'echo $$ >/run/{0}; exec sleep 60' & until [ -s /run/{0} ]; do sleep 0.01; done"
        for host in hosts:
            lab.net[host].cmd(start.format(host))
        pids = [Path("/run", host).read_text().strip() for host in hosts]

        def settled(wanted):
            """A signal takes effect when its process next runs."""
            while True:
                stats = [Path(f"/proc/{pid}/stat") for pid in pids]
                now = "".join(lab.net["n0g1"].cmd(f"cut -d' ' -f3 {stat} 2>/dev/null").strip() or "Z" for stat in stats)
                if now == wanted:
                    return now

        lab.inject(hang="n2")
        lab.fail("n1")
        seen = [settled("SZT")]
        lab.repair("n2")
        return [*seen, settled("SZS"), lab.net["n1g0"].cmd("echo still a console").strip()[-15:]]

    document = scenario("touch started", folder=str(tmp_path))
    assert hbdlab.with_lab(document, states) == ["SZT", "SZS", "still a console"]
    assert not (tmp_path / "started").exists()


def test_reading_a_run_starts_nothing_and_needs_none_of_its_files(run, tmp_path):
    folder = tmp_path / "mine"
    folder.mkdir()
    result = run(scenario(shell(f"echo '<b>' >>{tmp_path}/starts"), folder=str(folder), restart_time="1s", tp=4))
    assert (result["goodput"]["share"], result["goodput"]["rows"]) == (pytest.approx(1), [])
    folder.rmdir()
    (tmp_path / "out/result.json").unlink()
    write_page([ToldRun(read_run(tmp_path / "out"))], tmp_path / "page.html")
    assert "'<b>'" not in (tmp_path / "page.html").read_text()
    assert (tmp_path / "starts").read_text() == "<b>\n" * 4


@pytest.fixture(scope="module")
def mpi_program(tmp_path_factory):
    if not shutil.which("mpicc"):
        pytest.skip("Open MPI is not installed")
    program = tmp_path_factory.mktemp("mpi") / "steps"
    subprocess.run(["mpicc", "-o", program, HERE / "steps.c"], check=True)
    return program


def test_open_mpi_is_started_again_after_a_fault_and_sums_over_the_ring(mpi_program, run, log):
    command = [str(mpi_program), "endless", ":", "$HOME"]
    document = scenario(command, [{"at": 1, "fail": "n1"}], tp=4, groups=2, launcher="mpi", progress=PROGRESS)
    result = run(document)
    assert (result["program"]["restarts"], result["program"]["exit_code"]) == (1, 0)
    assert result["steps_done"] == int(re.findall(PROGRESS, log("rank0")[-1])[-1])
    assert re.fullmatch(r"rank 6 \(6\) on n2g\d, last word \$HOME\n", log("rank6")[-1])
    # Four steps, and in each a rank sends at least 2 (n - 1) / n of its 64 KiB.
    launch = result["program"]["launches"][-1]
    assert launch["hbd_bytes"] > 4 * 8 * 1.5 * 65536 > 4 * launch["dcn_bytes"]


@pytest.mark.slow
def test_mpi_abort_ends_the_run_with_its_rank(mpi_program):
    message, result = failure_of(scenario(f"{mpi_program} abort", tp=4, launcher="mpi"))
    assert re.match(r"rank 2 on n0g\d exited with status 7.*\| giving up", message, re.S)
    assert result["program"]["exit_code"] == 7


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_pytorch_example_ends_with_the_same_weights_through_a_fault(monkeypatch, tmp_path, log):
    """HBDLAB_TEST_TORCH may name the bin folder of another environment, which has PyTorch."""
    monkeypatch.setenv("PATH", os.environ.get("HBDLAB_TEST_TORCH", str(Path(sys.executable).parent)), os.pathsep)
    if subprocess.run(["python3", "-c", "import torch"], capture_output=True).returncode:
        pytest.skip("PyTorch is not installed")
    example = load_scenario("pytorch", ["faults=[]"])

    healthy = hbdlab.run(example, out=tmp_path / "healthy")
    healthy_log = (tmp_path / "healthy/logs/rank0.log").read_text()
    first, *_, last = map(float, re.findall(r"loss (\S+)", healthy_log))
    assert last < first / 10
    # In each step a rank sends 2 (n - 1) / n of the outputs to its neighbour.
    assert healthy["program"]["hbd_bytes"] == pytest.approx(1.02 * 200 * 8 * 1.75 * 1024 * 128 * 4, rel=0.02)
    assert healthy["program"]["dcn_bytes"] < 100_000

    struck = fail_n1_after_a_step(example, 25, tmp_path / "out")
    assert (struck["program"]["restarts"], struck["steps_done"]) == (1, 200)
    assert "goes on from checkpoint" in log("rank0")[1]
    [weights] = re.findall(r"weights (\w{64})", healthy_log)
    assert re.findall(r"weights (\w{64})", log("rank0")[1]) == [weights]
