"""``label-1`` is a labelling in the middle of its audit, from ``scripts.label_fixtures``. It is never edited."""

import json
import shutil
from pathlib import Path

import pytest

from decision.label.ledger import read_ledger
from tests.support.person import Person

MODEL = ("--model", "model")


def stored(name):
    return json.loads(Path(f"{name}.json").read_text(encoding="utf-8"))


@pytest.fixture
def person(cli):
    shutil.copytree(Path(__file__).with_name("label-1"), ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    return Person(cli, stored("truth"))


def test_it_stands_where_it_stood_and_prints_every_key(person):
    found, expected = person.run(*MODEL), stored("expected")
    assert expected.keys() <= found.keys()
    assert expected["questions"][0].keys() <= found["questions"][0].keys()
    for key in ("stage", "to_label", "rows", "labelled", "touched", "asked", "max_error", "seed"):
        assert found[key] == expected[key]


def test_the_ledger_alone_keeps_every_label_and_its_audit_goes_on(person):
    before = read_ledger(Path("work"))
    shutil.rmtree("work/to-label")
    rows = person.finish(*MODEL)
    after = read_ledger(Path("work"))
    assert after.audit.draws[: len(before.audit.draws)] == before.audit.draws != []
    assert person.errors(rows, "person") == (0, stored("expected")["labelled"] + len(person.asked))
    assert person.errors(rows, "model")[1] > len(rows) / 2
