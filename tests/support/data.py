"""Data that lives outside the project. A test that needs it skips where it is absent."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def outside_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("needs the outside data in ../shared/data")
    return path
