"""The fast path for T5, the starter model's architecture: the encoder, and the decoder's first step."""
