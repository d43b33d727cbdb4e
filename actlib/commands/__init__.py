"""One module for each command that belongs to the library. Each has `main(options)`."""
