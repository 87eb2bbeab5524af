"""However the real program ends, what it had is kept."""

import json
import os
import pty
import signal
import subprocess
import sys
import termios
import time

import pytest

HBDLAB = (sys.executable, "-P", "-m", "hbdlab")
# Each fault is real work for the flow engine, so this takes far longer than any test waits.
ENDLESS = {
    "cluster": {"nodes": 64},
    "job": {"tp": 16, "groups": 14, "dp": 2, "steps": 10**9, "compute": "1s"},
    "random_faults": {"count": 20_000, "over": "200000s", "repair_after": "5s"},
}
RUN = ("run", "endless.json", "--engine", "flow", "--out", "out")
LIGHT = ("--set", "job={tp: 8, groups: 1, steps: 1, tp_bytes: 256KiB}", "--set", "slowdown=256000")
QUICK = ("run", "failover", "--engine", "flow")
# The program, which waits before it saves a plot until a file lets it go on. So a signal can be aimed at that time.
HELD_WHILE_DRAWING = """
import pathlib, time
from hbdlab.cli import main
from hbdlab.core import plotting
def render_later(*arguments, render=plotting.rendered):
    pathlib.Path("drawing").touch()
    while not pathlib.Path("go-on").exists():
        time.sleep(0.01)
    return render(*arguments)
plotting.rendered = render_later
main()
"""
HELD = (sys.executable, "-Pc", HELD_WHILE_DRAWING)


@pytest.fixture
def start(tmp_path):
    (tmp_path / "endless.json").write_text(json.dumps(ENDLESS))
    started = []

    def launch(*arguments, program=HBDLAB, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([*program, *arguments], cwd=tmp_path, **pipes | options))
        return started[-1]

    yield launch
    for process in started:
        with process:
            process.kill()


def wait_for(process, path, text="", times=1):
    while not (path.exists() and path.read_text().count(text) >= times):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def read(path):
    return json.loads(path.read_text())


def logged(folder, kind):
    events = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    return [event for event in events if event["event"] == kind]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_result_and_a_second_one_cannot_take_it(start, tmp_path, how):
    run, out = start(*RUN, program=HELD), tmp_path / "out"
    wait_for(run, out / "events.jsonl", '"recovery"')
    run.send_signal(how)
    wait_for(run, tmp_path / "drawing")
    assert (out / "result.json").exists()
    run.send_signal(how)
    if how != signal.SIGINT:
        (tmp_path / "go-on").touch()
    _, said = run.communicate()
    assert run.returncode == 130
    assert "The results so far are in out" in said
    assert read(out / "result.json")["status"] == "interrupted"
    # Only a person's second Ctrl-C is meant to cut the drawing short.
    assert (out / "report.html").exists() == (how != signal.SIGINT)
    assert ("hbdlab report out draws" in said) == (how == signal.SIGINT)


@pytest.mark.parametrize(
    ("module", "landing"),
    [
        ("typer", "stop()"),
        ("hbdlab.experiments.run.runner", "weakref.finalize(set(), stop)"),
        ("hbdlab.experiments.run.runner", "type('C', (), {'x': type('D', (), {'__set_name__': stop})()})"),
        ("hbdlab.experiments.run.runner", "build_a_validator()"),
    ],
    ids=["start-up", "in a finaliser", "while a class is made", "while Pydantic builds a validator"],
)
def test_ctrl_c_stops_the_run_with_no_traceback_wherever_it_lands(tmp_path, module, landing):
    (tmp_path / "endless.json").write_text(json.dumps(ENDLESS))
    program = f"""
import signal, sys, weakref
def stop(*_):
    signal.raise_signal(signal.SIGINT)
def build_a_validator():
    from pydantic_core import SchemaValidator, core_schema
    SchemaValidator(core_schema.list_schema(core_schema.literal_schema([type('E', (), dict(__repr__=stop))()])))
class Finder:
    def find_spec(name, *_):
        if name == {module!r}:
            sys.meta_path.remove(Finder)
            {landing}
sys.meta_path.insert(0, Finder)
from hbdlab.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-Pc", program, *RUN], cwd=tmp_path, capture_output=True, timeout=60)
    assert (done.returncode, b"Traceback" in done.stderr) == (130, False)


def test_a_sweep_that_is_stopped_before_its_first_run_ends_claims_none(start, cli, tmp_path):
    sweep = start("sweep", "endless.json", "--repeats", "2", "--jobs", "1", "--out", "out")
    wait_for(sweep, tmp_path / "out/runs.jsonl")
    sweep.terminate()
    assert "Interrupted. No run had ended." in sweep.communicate()[1]
    assert "out holds a sweep" in cli("report", "out", status=2).stderr


def test_a_study_that_is_stopped_in_its_plot_says_so(start, tmp_path):
    study = start("study", "trace", "--out", "out", program=HELD)
    wait_for(study, tmp_path / "drawing")
    assert (tmp_path / "out/trace.json").exists()
    study.terminate()
    assert "Interrupted. The tables are in out" in study.communicate()[1]


def test_a_closed_pipe_stops_the_run_once_it_has_a_step_to_keep(start, tmp_path):
    run = start(*RUN, stderr=subprocess.STDOUT)
    run.stdout.close()
    assert run.wait() == 141
    assert read(tmp_path / "out/result.json")["steps_done"] >= 1


def test_the_figures_come_before_the_plots_and_a_reader_who_then_leaves_costs_no_file(start, tmp_path):
    run = start(*QUICK, "--out", "out", program=HELD)
    assert any(line.startswith("10 of 10 steps") for line in run.stdout)
    assert not list(tmp_path.glob("out/*.png"))
    run.stdout.close()
    (tmp_path / "go-on").touch()
    assert run.wait() == 141
    assert {"report.html", "topology.png", "throughput.png", "wiring.json"} <= set(os.listdir(tmp_path / "out"))


def test_output_that_is_closed_or_full_from_the_start_gives_no_traceback(tmp_path):
    for redirection, status in ((">&- 2>&-", 0), (">/dev/full", 3)):
        done = subprocess.run(["sh", "-c", f'"$@" examples {redirection}', "sh", *HBDLAB], capture_output=True)
        assert (done.returncode, b"Traceback" in done.stderr) == (status, False)


def test_after_kill_9_the_report_rebuilds_all_that_was_logged(start, cli, tmp_path):
    run, out = start(*RUN, program=["nohup", *HBDLAB]), tmp_path / "out"
    wait_for(run, out / "events.jsonl", '"recovery"')
    run.send_signal(signal.SIGHUP)  # nohup makes this nothing
    so_far = (out / "events.jsonl").read_text().count('"recovery"')
    wait_for(run, out / "events.jsonl", '"recovery"', times=so_far + 10)
    run.send_signal(signal.SIGSTOP)
    assert "out is in use by another hbdlab command" in cli(*QUICK, "--out", "out", "--overwrite", status=2).stderr
    assert "is still going" in cli("report", "out", status=2).stderr
    run.kill()
    run.wait()
    assert not (out / "result.json").exists()

    cli("report", "out")
    result = read(out / "result.json")
    assert result["status"] == "interrupted"
    assert result["steps_done"] == sum(steps["count"] for steps in logged(out, "steps"))
    assert len(result["recoveries"]) == len(logged(out, "recovery"))
    assert "rebuilt from its event log" in result["warnings"][-1]
    assert {"report.html", "topology.png", "throughput.png"} <= {path.name for path in out.iterdir()}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_study_keeps_its_rows_and_says_that_it_is_unfinished(start, tmp_path, how):
    ratios = ",".join(f"{tenths / 10}%" for tenths in range(1, 100))
    study = start("study", "waste", "--nodes", "20000", "--tp", "32", "--fault-ratio", ratios, "--out", "out")
    wait_for(study, tmp_path / "out/waste.csv")
    study.send_signal(how)
    printed, _ = study.communicate()
    document = read(tmp_path / "out/waste.json")
    done = len({row["fault_ratio"] for row in document["rows"]})
    assert not document["complete"]
    assert document["notes"][0] == f"Unfinished: the study was stopped after {done} of 99 fault ratios."
    if how == signal.SIGTERM:
        assert (study.returncode, document["notes"][0] in printed) == (130, True)
        assert (tmp_path / "out/waste.png").exists()


def test_a_terminal_is_shown_the_steps_in_place_within_its_width(start):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 46))
    start(*RUN, stderr=theirs)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while b"] steps: " not in shown:
            shown += terminal.read(4096)
    assert max(len(line) for line in shown.split(b"\r") if line.startswith(b"0:00:")) == 45


@pytest.mark.packets
@pytest.mark.any_pace
def test_a_run_on_packets_says_which_distant_fault_it_waits_for(start, tmp_path):
    run = start("run", "failover", *LIGHT, "--set", "faults.0.at=600s", "--json", "--out", "out")
    said = next(line for line in run.stderr if "waiting" in line)
    assert "waiting for fail n1 at 10 min, after the last step" in said
    run.terminate()
    assert json.loads(run.communicate()[0])["steps_done"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a file system in a namespace")
def test_a_read_only_folder_gets_the_same_error_from_every_command(cli, tmp_path):
    cli(*QUICK, "--out", "ro", plots=False)
    commands = [
        *(
            f"{command} --out ro --overwrite"
            for command in ("run failover --engine flow", "sweep failover --repeats 2")
        ),
        *(f"{command} --out ro --overwrite" for command in ("study cost", "check builtin", "examples failover")),
        "place failover --hostfile ro/ranks",
        "report ro --out ro/again.html",
    ]
    each = "; ".join(f'"$@" {command} 2>&1; echo $?' for command in commands)
    script = f"mount --bind ro ro && mount -o remount,bind,ro ro && {each}"
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script, "sh", *HBDLAB], cwd=tmp_path, capture_output=True)
    message = "error: cannot write to ro: Read-only file system; write somewhere else, for instance with --out"
    said = [line for line in done.stdout.decode().splitlines() if not line.startswith("0:00:")]
    assert said == [message, "2"] * len(commands)


def test_a_path_that_cannot_be_looked_at_is_bad_input(cli):
    """Root may enter any folder, but a name that is too long fails in the same calls."""
    for command in (["report"], ["study", "trace"]):
        assert "File name too long" in cli(*command, "x" * 300, status=2).stderr


@pytest.mark.packets
@pytest.mark.any_pace
@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give files away")
def test_what_is_made_under_sudo_belongs_to_the_caller(cli, tmp_path):
    sudo = os.environ | {"SUDO_UID": "1234", "SUDO_GID": "567"}
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/roots-own.txt").touch()
    cli("run", "failover", *LIGHT, "--set", "faults=[]", "--pcap", "n0-n1", env=sudo)
    cli("sweep", "failover", "--repeats", "2", "--out", "kept", "--overwrite", env=sudo)
    cli("examples", "lesson1", "--out", "deep/er", env=sudo)
    others = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.stat()[4:6] != (1234, 567)}
    assert others == {"kept", "kept/roots-own.txt"}
    assert list(tmp_path.glob("results/*/n0-n1.pcap"))
