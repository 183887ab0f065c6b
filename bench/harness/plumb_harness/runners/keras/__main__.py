"""The Keras runner."""

import os
import tempfile
from importlib import import_module
from typing import TYPE_CHECKING

from ..serve import serve

if TYPE_CHECKING:
    from ..session import Framework, Launch


def _open(launch: "Launch") -> "Framework":
    name = os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ["KERAS_TORCH_DEVICE"] = launch.device
    # As it is imported, Keras reads its float type and image layout from keras.json, or writes that file.
    # Importing TensorFlow imports Keras too.
    with tempfile.TemporaryDirectory() as os.environ["KERAS_HOME"]:
        # The back end is set up first, since importing Keras may start it.
        package = "pytorch" if name == "torch" else name
        device = import_module(f"..{package}.device", __package__).Device(launch)
        from .framework import Keras

    return Keras(device, launch.precision)


serve(_open)
