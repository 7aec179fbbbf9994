"""Scoring many requests so that the work survives a kill, here or on a Ray cluster."""
