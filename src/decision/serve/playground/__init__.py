"""The playground: a page on which to try questions."""
