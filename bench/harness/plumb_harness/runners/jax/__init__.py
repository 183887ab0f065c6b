"""The `jax` stack: Flax's modules and Optax's optimisers, in one jitted step."""
