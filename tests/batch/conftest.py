import json

import pytest

from tests.support.tables import QUESTIONS, save


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("q.json", json.dumps(QUESTIONS))
