"""A run in memory, and its folder on disk."""
