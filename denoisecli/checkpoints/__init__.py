"""The checkpoint format, and the places that a checkpoint comes from."""
