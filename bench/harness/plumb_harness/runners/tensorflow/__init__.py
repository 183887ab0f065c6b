"""The `tensorflow` stack: TensorFlow without Keras."""
