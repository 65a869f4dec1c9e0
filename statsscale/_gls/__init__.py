"""Error structures for GLS."""
