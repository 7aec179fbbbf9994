"""From prompts to tokens, for every engine that takes tokens."""
