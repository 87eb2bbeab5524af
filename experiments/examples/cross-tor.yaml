# Random placement sends DP traffic across ToRs; add --set job.placement=orchestrated to keep it local.
# The predictions:  hbdlab place cross-tor --compare
# Both on packets:  hbdlab sweep cross-tor --engine packet --vary job.placement=random,orchestrated
cluster: {nodes: 16, gpus_per_node: 4, k: 2, nodes_per_tor: 2, tors_per_pod: 4}
# 32 ranks at 25 Mbit/s each, which two cores can carry.
slowdown: 256000 or more
job: {tp: 8, groups: 4, dp: 2, placement: random, steps: 3, tp_bytes: 1MiB, dp_bytes: 128KiB}
