"""The Model Context Protocol: the tools, and the two transports that offer them."""
