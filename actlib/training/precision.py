"""The `precision` setting, as a Keras policy. In bfloat16, weights and the optimiser stay float32."""

import keras

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16"}


def use_precision(precision: str) -> None:
    """For layers made from now on."""
    keras.config.set_dtype_policy(POLICIES[precision])
