"""The runner of keras-tensorflow, keras-torch and keras-jax. KERAS_BACKEND says which."""
