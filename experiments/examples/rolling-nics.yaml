# New RDMA policies roll through a running job, four nodes at a time; add --set nics.order=ring to lose a group.
# Either order can be foreseen: hbdlab nics plan rolling-nics
cluster: {nodes: 10, gpus_per_node: 4, k: 2, nodes_per_tor: 2}
# 6.4 Tbit/s a GPU becomes 25 Mbit/s, which leaves the host time to make the interfaces.
slowdown: 256000 or more
# Half of a step is compute. A step of nothing but traffic would lose as much to each drain as to a missing group.
job: {tp: 8, groups: 3, dp: 3, steps: 10, compute: 400ms, tp_bytes: 256KiB, dp_bytes: 32KiB}
nics:
  nodes:
    n0-n4: {labels: {topology.kubernetes.io/zone: east}}
    n5-n9: {labels: {topology.kubernetes.io/zone: west}}
    n0-n3: {cards: [{name: ens1f0np0, vendor: "15b3", deviceID: "101d"}]}
    n5-n8: {cards: [{name: enp59s0np0, vendor: "15b3", deviceID: "1021"}]}
    # Its pods never end, so its drain is forced.
    n4: {cards: [{name: ens785f0, vendor: "8086", deviceID: "1592"}], eviction: hangs}
    # Too few VFs for the new policy: it fails, and keeps the old ones.
    n9: {cards: [{name: eno2, vendor: "8086", deviceID: "159b", totalvfs: 4}]}
  policies: rolling-nics.policies.yaml
  changes:
    - {at: 1s, apply: rolling-nics.change.yaml}
  order: spread
