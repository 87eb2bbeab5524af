# A year of faults on 2,880 GPUs, with checkpoints and restarts, and then on each rival; run it with --engine flow.
cluster: {nodes: 720, gpus_per_node: 4, k: 3}
job:
  tp: 32
  dp: 2
  steps: 2850000
  compute: 10s
  tp_bytes: 64GiB
  dp_bytes: 4GiB
  checkpoint_interval: 30min
  restart_time: 10min
# For a measured trace: --set trace='{file: fault_trace.json, trace_nodes: 400}'
trace: synthetic
