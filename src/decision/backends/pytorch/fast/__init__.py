"""The fast path: a prefill-only forward over a tree of shared prefixes."""
