"""Dynamic loss scaling, with the numbers of PyTorch's GradScaler."""

from collections.abc import Callable, Iterable

import tensorflow as tf

_FIRST_SCALE = 65536.0
_GROWTH_INTERVAL = 2000


class LossScale(tf.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = tf.Variable(_FIRST_SCALE, trainable=False)
        self.skipped_steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._finite_steps = tf.Variable(0, dtype=tf.int64, trainable=False)

    def restart(self) -> None:
        self.scale.assign(_FIRST_SCALE)
        self._finite_steps.assign(0)

    def update_or_skip(self, gradients: Iterable[tf.Tensor], update: Callable[[], None]) -> None:
        def take() -> None:
            update()
            count = (self._finite_steps + 1) % _GROWTH_INTERVAL
            self._finite_steps.assign(count)
            self.scale.assign(tf.where(tf.equal(count, 0), 2 * self.scale, self.scale))

        def skip() -> None:
            self.skipped_steps.assign_add(1)
            self._finite_steps.assign(0)
            self.scale.assign(tf.maximum(self.scale / 2, 1.0))

        tf.cond(tf.reduce_all([tf.reduce_all(tf.math.is_finite(values)) for values in gradients]), take, skip)
