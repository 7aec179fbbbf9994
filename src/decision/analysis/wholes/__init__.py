"""Compound questions, judged as wholes: sets of tags, rankings and actions."""
