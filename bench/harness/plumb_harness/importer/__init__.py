"""`plumb import`: from a PyTorch module to a graph file."""
