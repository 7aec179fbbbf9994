"""A run's answers to rank questions. They have no one right option and no calibration, and so are in no block."""

from collections.abc import Callable, Sequence
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from decision.core.compound.rank import Candidates, Rank
from decision.datasets.cases import Case
from decision.support.values import digest


class Ranking(BaseModel, frozen=True, allow_inf_nan=False):
    """One rank question about one case, and a line of ``rankings.jsonl``. It holds none of their text."""

    case: int = Field(ge=0)  # An index into the run's cases.
    name: str
    candidates: str  # A hash of their texts.
    places: tuple[Annotated[int, Field(ge=0)], ...] = ()  # [candidates]: how many were ranked above each.
    gains: tuple[Annotated[float, Field(ge=0)], ...] = ()  # [candidates]: the label's shares of the relevance.
    error: str | None = None  # Why there are no places.

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if bool(self.places) == (self.error is not None) or (self.gains and not any(self.gains)):
            raise ValueError("it needs either places or an error, and any gains must be above 0")
        if self.places and self.gains and len(self.places) != len(self.gains):
            raise ValueError("its places and gains differ in number")
        return self


def rankings_of(cases: Sequence[Case], places: Callable[[int, str, Rank], list[int] | str]) -> tuple[Ranking, ...]:
    """``places`` gives those of a case's index and a question, or why there are none."""
    return tuple(
        _ranking(index, case, name, question.rank, places(index, name, question.rank))
        for index, case in enumerate(cases)
        for name, question in case.request.questions.items()
        if isinstance(question, Candidates)
    )


def _ranking(index: int, case: Case, name: str, rank: Rank, places: list[int] | str) -> Ranking:
    return Ranking(
        case=index,
        name=name,
        candidates=digest([each["text"] for each in rank.entries]),
        places=() if isinstance(places, str) else tuple(places),
        gains=(gold.distribution if (gold := case.gold.get(name)) else None) or (),
        error=places.encode(errors="backslashreplace").decode() if isinstance(places, str) else None,
    )
