"""CPU kernels for the matrix products and what lies between them, written in Python and compiled in memory by llvmlite.

PyTorch makes a pass over memory for each step of a norm or a rounding, and its attention computes what a mask hides.
Each kernel here stands beside that plain code, which runs on every other device and is its oracle in tests.
"""
