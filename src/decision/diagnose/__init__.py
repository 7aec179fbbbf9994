"""Finding out whether a model works here, and how fast."""
