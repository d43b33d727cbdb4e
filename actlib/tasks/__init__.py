"""What each experiment trains: its settings, its data, and how a row's name becomes a learner.

These modules load no TensorFlow until a worker asks for a learner, so that mistakes are reported at once.
"""
