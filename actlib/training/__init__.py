"""The one training loop, and what it drives: learners, checkpoints, diagnostics and TensorBoard."""
