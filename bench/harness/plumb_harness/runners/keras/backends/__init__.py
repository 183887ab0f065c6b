"""What differs between the back ends of Keras. Each module has a `Driver`."""
