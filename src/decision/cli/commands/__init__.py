"""One module a command. Each parses its flags, calls one function of ``decision.api``, and prints."""
