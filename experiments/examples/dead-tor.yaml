# A ToR dies with both of its nodes; they are not ring neighbours, so each is bypassed. Then a core switch dies.
cluster: {nodes: 8, k: 2, nodes_per_tor: 2, tors_per_pod: 2}
slowdown: 128000 or more
job: {tp: 12, groups: 2, dp: 2, steps: 8, tp_bytes: 1MiB, dp_bytes: 128KiB}
faults:
  - {at: 1s, fail: tor1}
  - {at: 3s, fail: core0}
