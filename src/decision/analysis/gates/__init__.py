"""Rules that a run must meet."""
