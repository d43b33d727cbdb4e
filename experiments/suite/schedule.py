"""The optimiser of every task."""

import math

import keras

WARM_UP = 0.05


def annealed_adam(rate: float, examples: int, batch_size: int, epochs: int) -> keras.Optimizer:
    """Adam whose rate rises to `rate`, then falls to 0 along a cosine, so that no run ends on a noisy step."""
    steps = epochs * math.ceil(examples / batch_size)
    rising = math.ceil(WARM_UP * steps)
    return keras.optimizers.Adam(
        keras.optimizers.schedules.CosineDecay(0.0, steps - rising, warmup_target=rate, warmup_steps=rising)
    )
