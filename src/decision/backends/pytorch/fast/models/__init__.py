"""One file an architecture. Each turns a transformers config into layer specs, and imports no torch until called."""
