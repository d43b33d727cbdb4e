"""The `precision` setting, as a Keras policy."""

import keras


def use_precision(precision: str) -> None:
    """For layers made from now on. In bfloat16, weights and the optimiser stay float32."""
    keras.config.set_dtype_policy({"float32": "float32", "bfloat16": "mixed_bfloat16"}[precision])
