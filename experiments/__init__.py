"""One script for each of the papers' tables: its rows, its settings and the paper's values."""
