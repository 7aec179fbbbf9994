"""One module a file format: each reads rows and writes them."""
