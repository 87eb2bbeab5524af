# One synchronous job through two node deaths, to compare the K-Hop Ring with its rivals.
# hbdlab sweep baselines --vary cluster.fabric=khop,sip-ring,nvl-36,fat-tree     (add --engine packet for real packets)
# 72 GPUs are two whole NVL-36 domains, each with two groups and one spare node.
# With one uplink a ToR, no two flows collide by the luck of ECMP. With no DP, only what carries TP differs.
cluster: {nodes: 18, gpus_per_node: 4, k: 2, nodes_per_tor: 2, uplinks: 1}
slowdown: 512000 or more
job:
  tp: 16
  groups: 4
  steps: 10
  compute: 300ms
  tp_bytes: 256KiB
  patience: forever
  checkpoint_interval: 1s
  restart_time: 500ms
faults:
  - {at: 2s, fail: n1}
  - {at: 4.5s, fail: n6}
  - {at: 9s, repair: n1}
  - {at: 13s, repair: n6}
