"""The papers' networks. Each builder takes a function that makes a new activation layer at every call."""
