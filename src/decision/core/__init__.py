"""Requests, answers, prompt formats and the readout. Nothing here loads a model."""
