"""The harness behind `plumb compare`: checks that stacks compute the same thing, then times them."""
