"""`plumb sweep`: one workload over power caps, clock caps, threads, batch sizes and precisions."""
