"""From model options to a Decider."""
