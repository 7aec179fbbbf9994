"""The built package in an environment of its own, without extras, made without a network."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.data import ROOT
from tests.support.startup import sitecustomize


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The unpacked sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("built")
    build = [sys.executable, "-m", "hatchling", "build", "--directory", folder, "--target"]
    subprocess.run([*build, "sdist"], cwd=ROOT, check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder / "source")
    (source,) = (folder / "source").iterdir()
    subprocess.run([*build, "wheel"], cwd=source, check=True)
    return source, next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def site(built, tmp_path_factory):
    """The new environment's site-packages: the wheel, and links to what it requires and to nothing else."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    with zipfile.ZipFile(built[1]) as wheel:
        wheel.extractall(site)
    (site / "sitecustomize.py").symlink_to(sitecustomize.__file__)  # PYTHONPATH does not reach this environment.
    ours = Distribution.at(next(site.glob("*.dist-info")))
    for required in _required_by(ours, "", set()):
        for name in {file.parts[0] for file in required.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(required.locate_file(name))
    for script in ours.entry_points.select(group="console_scripts"):
        launcher = folder / "bin" / script.name
        launcher.write_text(f"#!{folder}/bin/python\nfrom {script.module} import {script.attr}\n{script.attr}()\n")
        launcher.chmod(0o755)
    return site


def _required_by(package, extra, seen):
    for requirement in map(Requirement, package.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
            for its_extra in ("", *requirement.extras):
                if (requirement.name, its_extra) not in seen:
                    seen.add((requirement.name, its_extra))
                    yield (found := distribution(requirement.name))
                    yield from _required_by(found, its_extra, seen)


@pytest.fixture
def installed(site, tmp_path):
    """Run a program with that environment activated, in an empty folder that is also the user's home."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "XDG_", "HIST"))}
    path = os.pathsep.join([str(site.parents[2] / "bin"), os.environ["PATH"]])
    env = kept | {"PATH": path, "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "COLUMNS": "200"}

    def run(*command, stdin="", exit_code=0):
        settings = {"capture_output": True, "text": True, "timeout": 600, "start_new_session": True}
        result = subprocess.run(list(map(str, command)), input=stdin, cwd=tmp_path, env=env, **settings)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == exit_code, result.stderr
        return result

    return run
