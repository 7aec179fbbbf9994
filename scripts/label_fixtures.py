"""Stores a labelling in the middle of its audit, for later releases to be tested against.

Run it once for each new format of the ledger, from the project's root: python -m scripts.label_fixtures
"""

import contextlib
import json
import shutil
from pathlib import Path

from typer.testing import CliRunner

from decision.cli.main import app
from decision.label.ledger import Ledger
from decision.support.storage import format_of
from tests.support.encoders import tiny_embedder
from tests.support.person import TOPICS, Person, texts_of

FOLDER = Path(__file__).parents[1] / f"tests/compatibility/label-{format_of(Ledger)}"


def main():
    FOLDER.mkdir()  # Fails for a format that has its fixtures, so that none is written again by mistake.
    with contextlib.chdir(FOLDER):
        shutil.copytree(tiny_embedder(), "model")
        person = Person(lambda *words: CliRunner().invoke(app, words), texts_of(TOPICS, 300))
        while person.run("--model", "model")["stage"] == "teach":
            person.fill()
        person.fill(edit=lambda rows: [*rows[:10], *(row | {"topic": ""} for row in rows[10:])])
        for name, value in (("truth", person.truth), ("expected", person.run("--model", "model"))):
            Path(f"{name}.json").write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
