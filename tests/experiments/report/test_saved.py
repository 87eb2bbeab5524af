import json

import pytest

from hbdlab.core.errors import InputError
from hbdlab.experiments.report import write_report
from hbdlab.experiments.report.page import render
from hbdlab.experiments.report.saved import read_run
from hbdlab.experiments.report.told import tell


def places(value, path=()):
    """The path of every value in a JSON document; of a list, the first."""
    yield path
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, item in inner:
        yield from places(item, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def test_any_damaged_value_of_a_result_gives_a_report_or_names_the_file(saved):
    path = saved("job.steps=5") / "result.json"
    result, refusals = json.loads(path.read_text()), []
    for index, place in enumerate(places(result)):
        path.write_text(json.dumps(replaced(result, place, [None, "text", [[]], {"a": 1}][index % 4])))
        try:
            write_report(path.parent)
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all("result.json" in refusal for refusal in refusals)


@pytest.mark.parametrize(
    "line",
    [
        '{"event": "traffic", "t": 9, "hbd_by',
        '{"event": "traffic", "t": NaN, "hbd_bytes": 0, "dp_bytes": 0, "cross_tor_bytes": 0}',
        '{"event": "traffic", "t": 1e999, "hbd_bytes": 0, "dp_bytes": 0, "cross_tor_bytes": 0}',
        '{"event": "section", "t": 1, "name": "data", "figures": {"wait_s": [Infinity]}}',
        '{"event": "rings", "t": 1, "broken": 3, "formed": []}',
        '{"event": "links", "t": 1, "bytes": {"tor0-agg0": [1]}}',
        "[]",
    ],
)
def test_a_damaged_line_of_the_log_is_left_out_and_owned_up_to(saved, line, blank_pictures):
    folder = saved()
    with (folder / "events.jsonl").open("a") as log:
        log.write(line)
    with blank_pictures():
        assert "1 line(s) of events.jsonl could not be read" in write_report(folder).read_text()


def test_events_and_fields_of_a_later_hbdlab_are_no_damage(saved):
    note = {"event": "note", "t": 1, "section": "nics", "message": "n2 drains", "colour": "red"}
    page = write_report(saved(events=[{"event": "eclipse", "t": 1}, note])).read_text()
    assert "n2 drains" in page
    assert "Damaged log" not in page


def test_a_log_that_lost_its_end_is_noticed(saved):
    log = saved() / "events.jsonl"
    log.write_text(log.read_text().splitlines()[0])
    assert "events.jsonl holds 0 steps, and result.json counts 10" in write_report(log.parent).read_text()


def test_the_log_of_another_run_is_refused(saved):
    small, large = saved(name="small"), saved("cluster.nodes=64", "job.groups=20", name="large")
    (large / "events.jsonl").replace(small / "events.jsonl")
    with pytest.raises(InputError, match="not from one run"):
        write_report(small)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_went_through_windows_read_the_same(saved, encoding):
    folder = saved()
    before = read_run(folder)
    page = render(tell([before]))
    for path in folder.iterdir():
        path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_run(folder / "result.json") == before
    assert render(tell([read_run(folder)])) == page


def test_a_report_runs_none_of_the_scenarios_code(saved, tmp_path):
    path = saved() / "result.json"
    (tmp_path / "mine.py").write_text("open(__file__ + '.ran', 'w')")
    result = json.loads(path.read_text())
    path.write_text(json.dumps(replaced(result, ("scenario", "job", "placement"), f"{tmp_path}/mine.py:place")))
    assert "mine.py:place placement" in write_report(path.parent).read_text()
    assert not (tmp_path / "mine.py.ran").exists()
