# Three groups of four nodes, two spares, and two faults.
cluster: {nodes: 14, gpus_per_node: 4, k: 1}
slowdown: 256000 or more
job: {tp: 16, groups: 3, placement: packed, steps: 15, tp_bytes: 512KiB}
faults:
  - {at: 1s, fail: n1}
  - {at: 3s, fail: n7}
