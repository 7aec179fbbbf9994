"""Small encoders, which turn a text or a pair of texts into one vector: an embedding, or a classifier's logits."""
