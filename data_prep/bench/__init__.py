"""The preps' lines of `actlib bench`."""
