"""Runs a command until this script's standard input closes, so that a server cannot outlive even a killed parent."""

import os
import subprocess
import sys
import threading


def main() -> int:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def stop_at_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        child.kill()  # It has nothing to save.

    threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    return child.wait()


if __name__ == "__main__":
    sys.exit(main())
