"""The commands' refusal of images, before a model that cannot read them is loaded."""

from collections.abc import Iterable

from decision.datasets.cases import Case
from decision.loading.images import require_image_reader
from decision.loading.options import ModelOptions
from decision.support.errors import InputError


def require_reader_of(cases: Iterable[Case], options: ModelOptions) -> None:
    if pictured := next((case for case in cases if case.request.images), None):
        require_reader_at(pictured.place, options)


def require_reader_at(place: str, options: ModelOptions) -> None:
    """``place`` is that of a data file's first image."""
    try:
        require_image_reader(options)
    except InputError as error:
        raise InputError(f"{place}: {error.message} For a table's text alone, pass --image-column none.") from None
