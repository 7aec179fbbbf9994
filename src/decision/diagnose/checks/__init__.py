"""Whether a model is whole, runs as it should here, and can answer at all."""
