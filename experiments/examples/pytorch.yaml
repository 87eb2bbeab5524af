# Your own program as the job: PyTorch trains with gloo, loses a node, and goes on from its checkpoint.
# It needs PyTorch for the python3 in your PATH. With --set 'faults=[]' it prints the same weights in logs/rank0.log.
cluster: {nodes: 5}
slowdown: 64000 or more
job:
  tp: 8
  groups: 1  # with 2, the gradients cross the DCN, and twice as many ranks take twice as long to start
  patience: forever  # the same weights need the same number of ranks
  command: python3 pytorch_train.py --steps 200
  progress: 'step (\d+)'
faults:
  - {at: 20s, fail: n1}  # from the launch: the ranks need some seconds to import PyTorch
