"""The scorers that turn a backend's logits or hidden states, or other scorers' results, into raw scores."""
