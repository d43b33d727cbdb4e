"""The top floor: one module for each command, with `main(options)`. Only `actlib.cli` imports them."""
