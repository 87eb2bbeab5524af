# Two groups of three nodes, two spares, and one fault.
cluster: {nodes: 8, gpus_per_node: 4, k: 2}
slowdown: 256000 or more
job: {tp: 12, groups: 2, steps: 10, tp_bytes: 512KiB}
faults:
  - {at: 1s, fail: n1}
