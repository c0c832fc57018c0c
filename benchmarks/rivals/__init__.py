"""The jobs that `peers.py` times: `workloads` makes the data, `ours` and `theirs` do the work."""
