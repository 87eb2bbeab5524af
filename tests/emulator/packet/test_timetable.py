import json
import os
import re
import signal
import time

import pytest

from hbdlab.emulator.packet.timetable import Punctuality
from hbdlab.topologies.faults import Fault

REPAIR = Fault(2.5, "repair", (1,))


@pytest.mark.parametrize(
    ("gpus", "delay_s", "late_s", "cause"),
    [
        (64, 0.21, 0.21, None),
        (64, 0.22, 0.22, "the host was busy"),
        (64, 0.0, 1.07, None),
        (64, 0.0, 1.09, "the host was slow to carry out the faults"),
        (4096, 1.2, 6.1, None),
        (4096, 1.3, 1.3, "the host was busy"),
        (4096, 0.0, 6.2, "the host was slow to carry out the faults"),
    ],
)
def test_a_fault_may_be_as_late_as_the_manual_says(gpus, delay_s, late_s, cause):
    doubt = Punctuality(gpus).doubt(REPAIR, delay_s, late_s)
    if cause:
        assert doubt.startswith(
            f"the fault 'repair n1', due at 2.5 s, was injected {late_s:.2f} s late, because {cause}"
        )
    else:
        assert doubt is None


def test_after_one_late_fault_only_a_much_later_one_is_named():
    punctuality = Punctuality(64)
    named = [late_s for late_s in (0.1, 2, 1.5, 3.9, 4, 7) if punctuality.doubt(REPAIR, late_s, late_s)]
    assert named == [2, 4]


@pytest.mark.packets
@pytest.mark.any_pace
def test_a_lab_that_the_host_holds_up_past_a_fault_is_not_valid(scenario, launch):
    lab = launch(scenario([{"at": "1.5s", "fail": "n1"}], job={"steps": 1, "tp_bytes": "64KiB"}), "--strict")
    lab.wait_for_a_step()
    [pid] = [pid for pid, name in lab.descendants().items() if name == "hbd-lab"]
    os.kill(pid, signal.SIGSTOP)
    time.sleep(2)
    os.kill(pid, signal.SIGCONT)
    status, result, _ = lab.finish()
    assert (status, result["status"], result["valid"]) == (1, "done", False)
    said = re.match(r"the fault 'fail n1', due at 1.5 s, was injected (\S+) s late", result["warnings"][0])
    events = map(json.loads, (lab.out / "events.jsonl").read_text().splitlines())
    [struck] = [event["t"] for event in events if event["event"] == "fault"]
    assert float(said[1]) == pytest.approx(struck - 1.5, abs=0.006)
