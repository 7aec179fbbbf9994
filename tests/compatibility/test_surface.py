"""A program written against a release keeps working. Lines are added to surface.txt, and never changed or removed."""

import re
from pathlib import Path

import pytest

from tests.compatibility.surface import surface

PROMISED = set(Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines())


@pytest.fixture(scope="module")
def offered():
    return set(surface())


def test_all_that_was_promised_is_still_there(offered):
    # An argument that had to be given may gain a default.
    as_required = {re.sub(r" = .*\)", ")", line) for line in offered if line.startswith("python ")}
    as_single = {line.removesuffix(" repeatable") for line in offered}  # And a flag may come to repeat.
    assert sorted(PROMISED - offered - as_required - as_single) == []


def test_nothing_becomes_public_by_accident(offered):
    assert sorted(offered - PROMISED) == [], "These will be kept for ever. If that is meant, add them to surface.txt."
