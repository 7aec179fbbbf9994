import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.data import EXAMPLES


@pytest.mark.real_model
def test_the_example_runs_in_a_kernel_and_draws_its_reports(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples")
    notebook = nbformat.read(folder / "notebook.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    _, *reports, gate, answered, answer = [each.data for each in outputs if each.output_type == "execute_result"]
    assert [each["text/html"].startswith("<iframe") for each in reports] == [True] * 3
    assert "At most 5% wrong: automate" in reports[1]["text/plain"]
    assert any("Answering" in str(each) for each in outputs)  # A progress bar.
    assert "team_automate" in answered["text/html"]
    assert (gate["text/plain"], answer["text/plain"]) == ("'passed'", "'billing'")
