"""Processes that do the heavy work, and that end when the command does."""
