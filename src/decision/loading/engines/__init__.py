"""What can run a model: this process, a llama-server of our own, or a provider's server. A file an engine."""
