"""What to tell a user who lacks an optional dependency."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from decision.support.errors import InputError
from decision.support.shell import shell_line

_MODULES = {
    "mcp": {"mcp"},
    "serve": {"backports", "fastapi", "prometheus_client", "python_multipart", "starlette", "uvicorn"},
}


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """For a block that imports the extra's modules."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _MODULES[extra]:
            raise
        raise missing_extra(extra, purpose) from None


def missing_extra(extra: str, purpose: str) -> InputError:
    needs = f"{purpose} needs the '{extra}' extra"
    if not (wanted := _requirements(extra)):
        return InputError(f"{needs}, which does not exist for this system.")
    # uv makes environments without pip.
    pip = [sys.executable, "-m", "pip", "install"]
    installer = pip if find_spec("pip") else ["uv", "pip", "install", "--python", sys.executable]
    return InputError(f"{needs}. Run: {shell_line([*installer, *wanted])}")


def _requirements(extra: str) -> list[str]:
    """Its own, on this system. ``decision[extra]`` could fetch the unrelated package of that name from an index."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    wanted = []
    for requirement in map(Requirement, requires("decision") or ()):
        marker, requirement.marker = requirement.marker, None
        if marker and "extra" in str(marker) and marker.evaluate({"extra": extra}):
            wanted.append(str(requirement))
    return wanted
