"""Linear layers in 8 bits, for every PyTorch engine."""
