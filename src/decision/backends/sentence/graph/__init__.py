"""The fast path for BERT-like encoders: an ONNX graph, written straight from their weights, in ONNX Runtime."""
