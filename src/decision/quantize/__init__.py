"""Agreement studies and quantised checkpoints."""
