from pathlib import Path

import pytest

from decision.datasets.options import DataOptions
from decision.datasets.reader import CaseReader
from decision.datasets.rows import Record, Rows


@pytest.mark.parametrize("stored", [None, {}])
def test_rows_with_their_own_questions_are_read_as_they_come(stored):
    """A program that pipes requests in must not wait for a sample of them."""
    records = iter([Record(f"stdin:{n}", {"state": "Late.", "questions": {"q": {"type": "noul"}}}) for n in range(5)])
    options = DataOptions(stored_questions=stored)
    CaseReader(Rows("stdin", "jsonl", records), stored, options, labelled=False, folder=Path())
    assert len(list(records)) == 4
