"""Models that another program runs, reached over HTTP."""
