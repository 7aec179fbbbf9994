"""Questions that are asked as simpler ones, whose answers are then joined: ``multi``, ``act`` and ``rank``."""
