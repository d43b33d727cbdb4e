"""Importing this loads TensorFlow and Keras in two thirds of the usual time. It is for workers only.

Keras loads some packages if they are installed, for its plots, its scikit-learn wrappers and its audio reader for
Grain. A worker uses none of those, so Keras is not shown them. Other code can still import them.
"""

import sys

_OPTIONAL = [name for name in ("matplotlib", "sklearn", "scipy.signal") if name not in sys.modules]

sys.modules.update(dict.fromkeys(_OPTIONAL))  # type: ignore[arg-type]  # None makes an import fail.
try:
    import keras  # noqa: F401
    import tensorflow  # noqa: F401
finally:
    for name in _OPTIONAL:
        del sys.modules[name]
