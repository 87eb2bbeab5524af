# Four TP groups in two DP sets, under eight ToRs whose uplinks carry a quarter of what their GPUs can send.
cluster: {nodes: 16, gpus_per_node: 4, nodes_per_tor: 2, tors_per_pod: 8, uplinks: 1, oversubscription: 4}
slowdown: 256000 or more
job: {tp: 8, groups: 4, dp: 2, placement: packed, steps: 3, tp_bytes: 1MiB, dp_bytes: 64KiB}
