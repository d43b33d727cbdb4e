"""The user's own model and data: `actlib.compare` and `actlib.swap`."""
