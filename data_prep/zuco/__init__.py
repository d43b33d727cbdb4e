"""ZuCo's .mat files, or simulated EEG, to one vector a word."""

from .prep import prepare, prepare_made_up, prepare_simulated

__all__ = ["prepare", "prepare_made_up", "prepare_simulated"]
