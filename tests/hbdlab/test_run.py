"""The command line and the Python API, on the flow engine wherever the engine does not matter."""

import json
import os
import subprocess
import sys

import pytest

import hbdlab

FLOW = ("run", "failover", "--engine", "flow")


def test_a_run_shows_its_figures_and_fills_its_folder(cli, tmp_path):
    shown = cli(*FLOW, "--out", "out").stdout
    for text in ("Rings before", "n0 = n2 = n3", "busbw", "(MB/s)", "#wrong", "800.0", "fail n1", "crossed ToRs"):
        assert text in shown
    names = {"result.json", "events.jsonl", "logs", "topology.png", "throughput.png", "report.html", "wiring.json"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == names


def test_the_result_has_the_closed_form_figures_and_its_scenario_runs_again(cli, tmp_path):
    healthy = "--set", "faults=[]", "--set", "slowdown=64000"
    result = json.loads(cli(*FLOW, "--json", "--out", "out", *healthy, plots=False).stdout)
    tp_s, dp_s = 8 * 2**21 * 2 * 11 / 12 / 100e6, 8 * 2**17 / 6.25e6
    assert [result[key] for key in ("format", "engine", "valid", "steps_done")] == [1, "flow", True, 10]
    assert result["duration_s"] == pytest.approx(10 * (tp_s + dp_s))
    assert result["tp"]["busbw_bps"] == pytest.approx(result["tp"]["ideal_bps"]) == 100e6
    assert result["dp"]["bytes"] == 10 * 24 * 2**17
    for again in (result["scenario"], tmp_path / "out", tmp_path / "out/result.json"):
        assert hbdlab.run(again, engine="flow") | {"startup_s": 0} == result | {"startup_s": 0}


def test_the_flow_engine_checks_no_sums_so_its_tables_show_a_dash(cli):
    lines = cli(*FLOW, "--sizes", "1KiB", plots=False).stdout.splitlines()
    assert [line.split()[-3] for line in lines if " float " in line] == ["-"] * 5
    lines = cli("sweep", "failover", "--vary", "cluster.k=2,3", "--show", "tp.wrong,dp.wrong").stdout.splitlines()
    assert [line.split() for line in lines if line.endswith(" -")] == [["2", "1", "-", "-"], ["3", "1", "-", "-"]]


def test_an_existing_result_is_replaced_only_on_request(cli, tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("result.json", "notes.txt", "mine.pcap"):
        (tmp_path / "out" / name).write_text("mine")
    assert "--overwrite" in cli(*FLOW, "--out", "out", status=2).stderr
    cli(*FLOW, "--out", "out", "--overwrite", "--set", "job.tp=10", status=2)
    assert (tmp_path / "out/result.json").read_text() == "mine"
    cli(*FLOW, "--out", "out", "--overwrite", plots=False)
    assert json.loads((tmp_path / "out/result.json").read_text())["steps_done"] == 10
    assert (tmp_path / "out/notes.txt").read_text() == (tmp_path / "out/mine.pcap").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set job.tp=10", "job.tp: 10 is not a multiple of gpus_per_node (4); use 8 or 12"),
        ("--set slowdown=1", "times this machine's processors; use "),
        ("--set cluster.nodes=1100", "limit of 1,024"),
        ("--set job.checkpoint_time=1s", "job.checkpoint_time: the job takes no checkpoints"),
        ("--set timing.detection=5ms", "timing.detection: the packet engine measures"),
        ("--pcap n0-n4", "--pcap n0-n4: no fibre joins them"),
        ("--pcap n0-n1 --engine flow", "--pcap: the flow engine has no packets"),
        ("--engine flwo", "did you mean flow?"),
        ("--datapath osv", "did you mean ovs?"),
        ("--sizes 1MiB:1KiB", "the smaller first"),
        ("--controller missing.py", "missing.py does not exist"),
        ("--out /dev/null/out", "cannot write to /dev/null/out"),
    ],
)
def test_bad_input_is_one_message_before_anything_starts(cli, tmp_path, options, message):
    done = cli("run", "failover", "--json", *options.split(), status=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])


def test_a_job_that_cannot_finish_exits_with_1_and_keeps_its_results(cli):
    done = cli(*FLOW, "--json", "--set", "faults=[{at: 1s, fail: [n0, n1, n2, n3, n4, n5]}]", status=1)
    assert "no TP group exists" in done.stderr
    assert [json.loads(done.stdout)[key] for key in ("status", "groups")] == ["failed", []]


@pytest.mark.packets
@pytest.mark.any_pace
def test_a_run_that_is_not_valid_warns_and_fails_only_when_strict(cli):
    tiny = ("run", "failover", "--set", "job={tp: 8, groups: 1, steps: 2, tp_bytes: 4}", "--set", "faults=[]")
    tiny += ("--set", "slowdown=64000")  # or a rehearsal would slow the links until they might keep pace
    assert "NOT VALID" in cli(*tiny, plots=False).stderr
    assert "NOT VALID" in cli(*tiny, "--strict", status=1, plots=False).stderr


@pytest.mark.packets
def test_a_rate_above_the_links_is_explained(cli):
    """The whole message fits in the shaper's first burst, and would take 1.3 s at the links' rate."""
    job = "job={tp: 4, groups: 1, steps: 1, tp_bytes: 8KiB}"
    short = ("run", "failover", "--set", job, "--set", "faults=[]", "--set", "slowdown=85000000")
    assert "over 100%" in cli(*short, "--set", "cluster.dcn_rate=6.4Tbps", plots=False).stdout
    assert "over 100%" not in cli(*short, "--engine", "flow", plots=False).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a small file system in a namespace")
@pytest.mark.parametrize("kib", [4, 16, 64])
def test_a_full_disk_is_a_clear_error_and_no_file_is_half_written(tmp_path, kib):
    (tmp_path / "small").mkdir()
    run = f'"$0" -P -m hbdlab {" ".join(FLOW)} --out small'
    script = f"mount -t tmpfs -o size={kib}k none small && {{ {run}; status=$?; cp -a small left; exit $status; }}"
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script, sys.executable], cwd=tmp_path, capture_output=True)
    assert done.returncode == 3, done.stderr
    assert b"No space left on device" in done.stderr
    assert b"Traceback" not in done.stderr
    assert b"are in small" not in done.stdout
    for path in (tmp_path / "left").glob("*.*"):
        assert path.suffix in (".json", ".jsonl")
        for document in path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]:
            json.loads(document)


def test_the_size_table_doubles_and_shows_latency_at_the_small_end():
    rows = hbdlab.run("failover", engine="flow", sizes="1KiB:4KiB", settings=["cluster.hop_latency=1ms"])["sizes"]
    assert [row["size_bytes"] for row in rows] == [1024, 2048, 4096]
    assert rows[0]["time_s"] == pytest.approx(22 * 1e-3 + 8 * 1024 * 22 / 12 / 100e6)


def test_examples_are_listed_and_copied_but_never_over_a_changed_file(cli, tmp_path):
    assert "failover" in [example["name"] for example in json.loads(cli("examples", "--json").stdout)["examples"]]
    cli("examples", "failover")
    assert hbdlab.load_scenario(tmp_path / "failover.yaml") == hbdlab.load_scenario("failover")
    (tmp_path / "failover.yaml").write_text("changed")
    cli("examples", "failover", status=2)
    assert (tmp_path / "failover.yaml").read_text() == "changed"
    assert "did you mean failover?" in cli("examples", "failovr", status=2).stderr


def test_help_imports_no_heavy_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "hbdlab", "--help"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "pydantic", "matplotlib", "mininet", "os_ken", "scapy", "networkx"})


def test_every_public_name_exists():
    assert [getattr(hbdlab, name).__name__ for name in hbdlab.__all__] == hbdlab.__all__


def test_the_bandwidth_table_has_one_line_a_row_on_an_80_column_terminal(cli):
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "COLUMNS": "80"}
    lines = cli(*FLOW, "--sizes", "64MiB:64MiB", "--out", "out", env=terminal, plots=False).stdout.splitlines()
    rows = [line for line in lines if " float " in line]
    assert max(map(len, rows)) <= 80
    assert [len(row.split()) for row in rows] == [11, 11, 11, 11, 10]
    assert rows[-1].split()[:2] + rows[-1].split()[-1:] == ["67108864", "16777216", "800.0"]
