"""Runs, batch jobs, metrics, comparisons, gates and model checks."""
