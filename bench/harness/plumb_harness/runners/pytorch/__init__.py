"""The `torch` stack, which in float64 is also the reference that every stack is checked against."""
