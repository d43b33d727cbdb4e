"""Recordings, or ready spectrograms, to shards of patches. `prep.prepare` is the way in."""
