"""Stops a process once this script's standard input closes, so that a server cannot outlive even a killed parent."""

import os
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    sys.stdin.buffer.read()
    with suppress(OSError):
        os.kill(int(sys.argv[1]), getattr(signal, "SIGKILL", signal.SIGTERM))  # It has nothing to save.
