"""A user's program for the soak and the kills: it needs only torchrun's variables. Usage: ring_program.py STEPS

In each step every rank passes a block to the next, and checks the one that it gets. Every step is saved.
"""

import os
import socket
import sys
import time
from pathlib import Path

rank, world, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
scratch = Path(os.environ["HBDLAB_SCRATCH"])
launch = os.environ["TORCHELASTIC_RESTART_COUNT"]


def publish(name: str, text: str) -> None:
    (scratch / f"{name}.new").write_text(text)
    (scratch / f"{name}.new").replace(scratch / name)


def host_of(peer: int) -> str:
    path = scratch / f"rank{peer}"
    while not path.exists() or path.read_text().split()[0] != launch:
        time.sleep(0.01)
    return path.read_text().split()[1]


def block(sender: int, step: int) -> bytes:
    return b"%7d %7d " % (sender, step) * 1024


saved = int((scratch / "step").read_text()) if (scratch / "step").exists() else 0
server = socket.create_server(("", port))
publish(f"rank{rank}", f"{launch} {socket.gethostname()}")
outgoing = socket.create_connection((host_of((rank + 1) % world), port))
incoming = server.accept()[0].makefile("rb")
for peer in range(world):  # so all have read the checkpoint before rank 0 writes the next
    host_of(peer)

for step in range(saved + 1, int(sys.argv[1]) + 1):
    time.sleep(0.05)
    outgoing.sendall(block(rank, step))
    expected = block((rank - 1) % world, step)
    received = incoming.read(len(expected))
    if len(received) < len(expected):
        sys.exit("the previous rank has gone")
    if received != expected:
        sys.exit(f"WRONG bytes in step {step}")
    if rank == 0:
        publish("step", str(step))
        print(f"step {step}")
