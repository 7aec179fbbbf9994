"""Measuring how fast a model answers, in this process or on a server."""
