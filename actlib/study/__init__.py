"""Rows times seeds make runs: the folder that holds them, and the processes and clusters that train them."""
