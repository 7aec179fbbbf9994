"""``jevcompat test``, an outside suite for ``/v1/systemone``, against a live server."""

import json
import re
from pathlib import Path

import pytest
from jevcompat import cli as jevcompat

from tests.support.data import ROOT


@pytest.mark.parametrize("key", [None, "s3cret"])
def test_every_must_passes_and_the_docs_name_each_should_that_does_not(serve, tmp_path, monkeypatch, key):
    monkeypatch.setenv("no_proxy", "*")
    report = Path(tmp_path, "report.json")
    assert jevcompat.main(["test", serve(key=key).url, "--json", str(report), *["--key", key] * bool(key)]) == 0
    found = json.loads(report.read_text(encoding="utf-8"))
    assert (found["summary"]["MUST"]["passed"], found["summary"]["SHOULD"]["passed"]) == (32, 8)

    section = (
        (ROOT / "docs/serving.md").read_text(encoding="utf-8").partition("## Conformance")[2].partition("\n## ")[0]
    )
    documented = {name for name in re.findall(r"`(\w+\.[\w-]+)`", section) if key or not name.startswith("auth.")}
    assert {each["id"] for each in found["results"] if each["status"] == "fail"} == documented
