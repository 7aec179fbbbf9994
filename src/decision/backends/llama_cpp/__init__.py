"""llama.cpp, through a llama-server that is running already or that we start."""
