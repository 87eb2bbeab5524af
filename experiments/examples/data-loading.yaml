# Storage servers feed four DP ranks over the Fat-Tree; how long do the GPUs wait for data?
# Each loader:  hbdlab sweep data-loading --vary data.loader=download,per-file,concurrent,shards,striped
# Striping:     hbdlab sweep data-loading --vary data.servers=1,2,3,4
# The HBD has a quarter of its real rate, which spares a small machine. No training data crosses it.
cluster: {nodes: 8, gpus_per_node: 4, k: 2, nodes_per_tor: 2, hbd_rate: 1.6Tbps}
# A GPU's 400 Gbit/s of DCN become 6.25 Mbit/s, and a server's 100 Gbit/s become 1.56.
slowdown: 64000 or more
job: {tp: 4, groups: 4, dp: 2, steps: 6, compute: 20ms, tp_bytes: 256KiB, dp_bytes: 128KiB}
data:
  loader: striped     # over 4 servers; the other loaders have 1, unless servers is set
  samples: 384        # one epoch: 6 steps x 4 groups x 16 samples
  sample_bytes: 4KiB
  shard_samples: 96
  batch: 16
  rate: 100Gbps
  latency: 250ms
  slots: 8            # so a server answers at most 32 requests a second
  gpu_hour_cost: 2.00
