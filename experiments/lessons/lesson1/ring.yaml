# One TP group and no faults.
cluster: {nodes: 8, gpus_per_node: 4}
# 6.4 Tbit/s a GPU becomes 100 Mbit/s, which a laptop can carry in real packets.
slowdown: 64000 or more
job: {tp: 8, groups: 1, placement: packed, steps: 3, tp_bytes: 2MiB}
