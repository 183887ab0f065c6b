"""`plumb compare`: checks the stacks against the reference, then measures them in turns."""
