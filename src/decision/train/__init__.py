"""Fitting heads and adapters."""
