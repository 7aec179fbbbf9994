"""How a model answered one question on a set of rows. A calibration stores these, to tell when the traffic drifts."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, NonNegativeInt, model_validator


class Profile(BaseModel, frozen=True):
    """It holds no text of the rows."""

    name: str  # The question's, for people.
    answers: dict[str, NonNegativeInt]  # Rows, by the id of the most probable option.
    unfamiliar: NonNegativeInt  # Rows.
    probabilities: tuple[Annotated[float, Field(ge=0, le=1)], ...]  # Of the answers to the other rows, rising.

    @property
    def rows(self) -> int:
        return self.unfamiliar + len(self.probabilities)

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        if not 0 < self.rows == sum(self.answers.values()):
            raise ValueError("expected as many answers as rows")
        return self
