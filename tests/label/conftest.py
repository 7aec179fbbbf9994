import pytest

from tests.support.person import TOPICS, Person, texts_of


@pytest.fixture
def person(cli):
    return Person(cli, texts_of(TOPICS, 400))
