"""One job over many machines, through Ray."""
