"""The PyTorch engines. Importing anything below here imports torch."""
