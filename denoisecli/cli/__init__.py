"""A file for each command: options, progress and messages."""
