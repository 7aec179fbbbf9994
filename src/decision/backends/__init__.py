"""The engines that turn prompts into label logits."""
