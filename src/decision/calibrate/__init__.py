"""Fitting temperatures and automation thresholds."""
