"""Metrics, intervals, comparisons and gates over runs. No model runs here."""
