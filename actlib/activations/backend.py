"""Refuses a Keras that does not run on TensorFlow, before anything fails for a reason that is harder to read."""

from actlib.errors import UserError

FIX = 'Set KERAS_BACKEND=tensorflow before Keras is imported, or "backend" in ~/.keras/keras.json.'

try:
    import keras
except ImportError as error:  # Keras imports the backend that it is set to, which may not be installed.
    raise UserError(f"actlib needs Keras on TensorFlow, and Keras could not start ({error}). {FIX}") from error
if keras.config.backend() != "tensorflow":
    raise UserError(f"actlib needs Keras on TensorFlow, but its backend is {keras.config.backend()}. {FIX}")
