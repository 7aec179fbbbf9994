"""``python -m decision``."""

from decision.cli.main import main

main()
