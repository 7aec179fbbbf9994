import ast
import json
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.data import EXAMPLES, ROOT
from tests.support.models import tiny_model

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in found}


def test_the_wheel_has_every_source_file_and_example_and_nothing_else(built):
    with zipfile.ZipFile(built[1]) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == files(ROOT / "src") | {f"decision/examples/{name}" for name in files(EXAMPLES)}


def test_the_sdist_can_be_tested_and_holds_no_stray_file(built):
    folders = {"benchmarks", "docs", "examples", "reports", "scripts", "src", "tests"}
    loose = {".gitignore", "LICENSE", "Makefile", "PKG-INFO", "README.md", "constraints.txt", "pyproject.toml"}
    assert {path.name for path in built[0].iterdir()} == {name for name in folders if (ROOT / name).exists()} | loose


def test_the_version_is_the_projects(installed):
    assert installed("decision", "--version").stdout == f"decision {PROJECT['version']}\n"


def test_the_wheel_asks_evaluates_and_calibrates_outside_the_checkout(installed, site, tmp_path):
    find = "from decision.support.paths import example_path; print(example_path('request.json'))"
    examples = site / "decision" / "examples"
    assert installed("python", "-c", find).stdout == f"{examples / 'request.json'}\n"

    asked = installed("decision", "ask", "--request", examples / "request.json", "--model", tiny_model(), "--json")
    assert json.loads(asked.stdout)["answers"].keys() == {"team", "refund", "mood"}
    evaluated = installed("decision", "eval", examples / "tickets.jsonl", "--model", tiny_model(), "--out", "run")
    assert "120 decisions in 40 cases" in evaluated.stdout
    assert "<svg" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    installed("decision", "calibrate", "run")
    assert json.loads((tmp_path / "calibration.json").read_text(encoding="utf-8"))["format"] == 2


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_ray_is_held_to_the_release_whose_private_names_are_patched():
    (allowed,) = (Requirement(line).specifier for line in PROJECT["optional-dependencies"]["ray"])
    assert list(allowed.filter(["2.60.9", "2.61.0", "2.61.3", "2.62.0"])) == ["2.61.0", "2.61.3"]


def test_the_packages_that_are_declared_are_those_that_are_imported():
    extras = [line for extra, lines in PROJECT["optional-dependencies"].items() if extra != "dev" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"] + extras}
    # These may be absent, or share their folder with another package.
    known = {"fla": ["flash-linear-attention"], "backports": ["backports.zstd"], "mlx": ["mlx"]}
    owners = packages_distributions() | known
    outside = set(imported_modules()) - sys.stdlib_module_names - {"decision", "compression"}  # Python 3.14's.
    declared.remove("accelerate")  # transformers needs it for FP8 checkpoints, and does not require it.
    declared.remove("python-multipart")  # Starlette imports it to read a form, and does not require it.
    assert {canonicalize_name(owners.get(module, [module])[0]) for module in outside} == declared
