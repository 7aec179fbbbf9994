"""The page of ``decision label --open``."""
