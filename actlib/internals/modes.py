"""What TensorFlow is doing with the code that it is running. It has no public way to ask."""

import traceback

import keras
import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record
from tensorflow.python.saved_model import save_context

unrecorded = record.stop_recording
"""A block whose operations no tape sees. Unlike `tf.stop_gradient`, it leaves the graph differentiable."""


def forward_mode_depth(x: tf.Tensor) -> int:
    """The number of `tf.autodiff.ForwardAccumulator` blocks that are open."""
    accumulators, _ = forwardprop_util.pack_tangents([x])
    return len(accumulators)


def is_taped() -> bool:
    """Whether a gradient tape or a forward accumulator is open."""
    return record.could_possibly_record()


def is_inside_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def is_exporting() -> bool:
    """Whether a graph is being traced for a SavedModel, which is also Keras's way to TFLite."""
    if tf.executing_eagerly():
        return False
    # Keras traces its endpoints before it asks TensorFlow to save them.
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    return save_context.in_save_context() or keras.export.ExportArchive.write_out.__code__ in callers
