"""Sets TensorFlow up for a launch, for every stack that runs on it. Its environment is in variants.py."""

import tensorflow as tf

from ...errors import UnavailableError
from ..session import Launch


class Device:
    """Make one before TensorFlow runs any op, and work inside `with tf.device(device.name)`."""

    def __init__(self, launch: Launch) -> None:
        # Left alone, TensorFlow sizes its other pool, of ops that run side by side, by the process's cores.
        tf.config.threading.set_intra_op_parallelism_threads(launch.threads)
        tf.config.experimental.enable_tensor_float_32_execution(launch.precision.tf32)

        kind, _, number = launch.device.partition(":")
        # TensorFlow's name for it: CPU, GPU, TPU or a plug-in's.
        self.kind = "GPU" if kind == "cuda" else kind.upper()
        index = int(number or 0)
        found = tf.config.list_physical_devices(self.kind)
        if index >= len(found):
            raise UnavailableError(f"TensorFlow {tf.__version__} sees no device {launch.device}")

        self.versions: dict[str, str] = {"tensorflow": tf.__version__}
        if self.kind == "GPU":
            # Otherwise TensorFlow takes nearly all the memory of every GPU.
            tf.config.set_visible_devices(found[index], "GPU")
            tf.config.experimental.set_memory_growth(found[index], True)
            index = 0
        else:
            tf.config.set_visible_devices([], "GPU")
        if self.kind == "TPU":
            tf.tpu.experimental.initialize_tpu_system(
                tf.distribute.cluster_resolver.TPUClusterResolver("local")
            )
        self.name = f"{self.kind}:{index}"
        self.threads: int = tf.config.threading.get_intra_op_parallelism_threads()

    def wait(self, result: tf.Tensor) -> None:
        """Until the function that gave `result` has finished. On the CPU it has when it returns."""
        if self.kind == "GPU":
            tf.test.experimental.sync_devices()
        elif self.kind != "CPU":
            result.numpy()

    def peak_bytes(self) -> int | None:
        return int(tf.config.experimental.get_memory_info(self.name)["peak"]) if self.kind == "GPU" else None
