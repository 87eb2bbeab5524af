# A node dies in mid-job; its neighbours bypass it and the group takes a spare.
cluster: {nodes: 8, gpus_per_node: 4, k: 2, nodes_per_tor: 2, tors_per_pod: 2}
# 6.4 Tbit/s a GPU becomes 100 Mbit/s. On packets, a machine that cannot carry that takes more.
slowdown: 64000 or more
job: {tp: 12, groups: 2, dp: 2, steps: 10, tp_bytes: 2MiB, dp_bytes: 128KiB}
faults:
  - {at: 2s, fail: n1}
