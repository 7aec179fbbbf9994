"""Exporting a small encoder and its questions as one ONNX graph, in a folder that needs nothing else."""
