"""Makes one runner of several ranks, each of which is an ordinary runner that mpirun has started."""
