"""The `torch` and `torch-compile` stacks. In float64 with no options, this is also the gate's reference."""
