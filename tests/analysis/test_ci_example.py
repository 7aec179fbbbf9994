import shutil
import subprocess

import pytest

from tests.support.data import EXAMPLES


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_example_workflow_passes_actionlint():
    result = subprocess.run(["actionlint", EXAMPLES / "ci" / "workflow.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_committed_baseline_passes_the_example_rules(cli):
    baseline = EXAMPLES / "ci" / "baseline"
    assert cli("gate", baseline, "--baseline", baseline, "--rules", EXAMPLES / "ci" / "rules.toml").exit_code == 0
