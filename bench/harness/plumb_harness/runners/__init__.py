"""The runners of the frameworks. Each is a process of its own, perhaps in an environment of its own."""
