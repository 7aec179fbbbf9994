"""Noticing that a calibration has stopped holding: drift in new rows, and audits of the automated ones."""
