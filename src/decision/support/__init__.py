"""Plumbing that knows nothing of models or questions: errors, limits, JSON values, files, threads and extras."""
