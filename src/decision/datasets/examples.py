"""The example data that comes with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def example_path(name: str) -> Path:
    """A wheel carries ``examples/`` inside the package. In a checkout it lies beside ``src/``."""
    packaged = _PACKAGE / "examples" / name
    return packaged if packaged.exists() else _PACKAGE.parents[1] / "examples" / name
