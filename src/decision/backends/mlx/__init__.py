"""The engine for Apple Silicon, through mlx-lm."""
