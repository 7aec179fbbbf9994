"""A run: what a model answered on a data set, with all that later analysis needs and no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from decision.core.calibration import BySize, Guarantees, Temperature
from decision.core.compound.parts import Compound, wholes_of
from decision.core.provenance import Provenance
from decision.core.scores import Indices, Temperatures
from decision.core.state_recipe import OTHER_STATE, StateRecipe
from decision.datasets.cases import Case
from decision.datasets.options import Origin
from decision.runs.blocks import Block, Mask
from decision.runs.likeness import likeness
from decision.runs.rankings import Ranking
from decision.support.values import Json, digest, is_blank

_BLANK_STATES = {digest(""), digest(None), digest([]), digest({})}


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Source(_Stored):
    """The data that a run was made from."""

    name: str
    suite: str | None = None
    partial: bool = False  # Only part of the suite.
    hash: str | None = None  # Of the whole data set.
    sampled_from: int | None = None  # How many cases there were, when the run has a sample of them.
    origin: Origin | None = None  # For spelling out the next command. Reports, which get shared, leave it out.
    state_recipe: StateRecipe | None = None  # None in format 1, and for imported predictions.


class Timings(_Stored):
    """Of the requests that the model answered in the last sitting, without loading."""

    seconds: float = Field(ge=0)
    requests: int = Field(ge=0)
    decisions: int = Field(ge=0)
    input_tokens: int = Field(ge=0)
    latencies_ms: tuple[float, ...] = ()  # Of a sample of requests that were sent one at a time, in any sitting.

    @property
    def p95_ms(self) -> float | None:
        return float(np.percentile(self.latencies_ms, 95)) if self.latencies_ms else None


class StoredTemperatures(_Stored):
    by_type: dict[str, Temperature] = {}
    by_question: dict[str, Temperature] = {}  # By fingerprint.
    by_size: BySize = {}  # For a calibration to keep. The run's own questions need only the other two.


class RunWarning(_Stored):
    code: str
    message: str  # The first of its kind.
    cases: int


class OrderSensitivity(_Stored):
    """What happened when the choices were asked again with their options in another order."""

    decisions: int
    flips: int


class RunInfo(Guarantees, frozen=True, allow_inf_nan=False):
    """The contents of ``run.json``, with the guarantees of the calibration in force."""

    format: Literal[1, 2] = 2
    status: Literal["complete", "incomplete"] = "complete"
    created: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    provenance: Provenance
    data: Source
    expected: int = Field(ge=0)  # Decisions and rankings, labelled or not.
    temperatures: StoredTemperatures = StoredTemperatures()  # In force. The stored scores are before them.
    timings: Timings | None = None  # None for imported predictions.
    warnings: tuple[RunWarning, ...] = ()
    letter_mass: float | None = None  # The mean probability on the option letters, over a sample.
    calibration_overlap: int = 0  # Cases that the calibration in force was fitted on.
    order_sensitivity: OrderSensitivity | None = None
    escalated: int | None = None  # The decisions that a cascade's second model answered.

    @property
    def other_states(self) -> RunWarning | None:
        """The warning that some states were not made as the adapter's or the calibration's were."""
        return next((warning for warning in self.warnings if warning.code == OTHER_STATE), None)


@dataclass(frozen=True, slots=True)
class RunCase:
    id: str
    state_hash: str
    group: str | None = None
    slices: Mapping[str, str] = field(default_factory=dict)
    state: Json = None  # None also when the run keeps no text.
    trained_on: bool = False  # A head or adapter in force was fitted on this state, or on a near copy.
    likeness: str | None = None  # The hash that near copies share, where it is not ``state_hash``.
    model_labelled: tuple[str, ...] = ()  # The questions whose label is a model's answer.
    wholes: Mapping[str, Compound] = field(
        default_factory=dict
    )  # Its multi and act questions, whose parts it was asked.

    @classmethod
    def of(cls, case: Case, *, keep_text: bool = True, trained_on: frozenset[str] = frozenset()) -> Self:
        state_hash, state = case.request.state_hash, case.request.state if keep_text else None
        alike = likeness(case.request)
        seen, own = state_hash in trained_on or alike in trained_on, None if alike == state_hash else alike
        wholes = {}
        if any(each.whole for each in case.request.questions.values()):
            asked = wholes_of(case.request.questions).items()
            wholes = {name: each for name, each in asked if isinstance(each, Compound) and each.type != "rank"}
        return cls(case.id, state_hash, case.group, case.slices, state, seen, own, case.model_labelled, wholes)

    @property
    def blank(self) -> bool:
        # With images, the hash is not that of the state alone.
        return self.state_hash in _BLANK_STATES or (is_blank(self.state) and self.state_hash == digest(self.state))


@dataclass(frozen=True, eq=False)
class Run:
    info: RunInfo
    cases: tuple[RunCase, ...]
    blocks: tuple[Block, ...]
    rankings: tuple[Ranking, ...] = ()

    @cached_property
    def size(self) -> int:
        """The number of decisions, the failed and the unlabelled included."""
        return sum(map(len, self.blocks))

    @property
    def held(self) -> int:
        """The decisions and the rankings, as ``expected`` counts them."""
        return self.size + len(self.rankings)

    @property
    def failed(self) -> int:
        """Of those."""
        return sum(int(block.failed.sum()) for block in self.blocks) + sum(not each.places for each in self.rankings)

    @cached_property
    def wholes(self) -> list[tuple[str, Compound, Indices]]:
        """Each distinct multi and act, with its name and the cases that ask it."""
        found: dict[tuple[str, str], tuple[Compound, list[int]]] = {}
        for index, case in enumerate(self.cases):
            for name, whole in case.wholes.items():
                found.setdefault((name, whole.fingerprint), (whole, []))[1].append(index)
        return [(name, whole, np.array(cases, np.intp)) for (name, _), (whole, cases) in found.items()]

    @property
    def complete(self) -> bool:
        """Whether every expected decision is here, answered or failed."""
        return self.info.status == "complete" and self.held == self.info.expected

    @cached_property
    def temperatures(self) -> Temperatures:
        return Temperatures(self.info.temperatures.by_type, self.info.temperatures.by_question)

    @cached_property
    def groups(self) -> Indices:
        return groups_of(self.cases)

    @cached_property
    def blank(self) -> Mask:
        """[cases]"""
        return np.array([case.blank for case in self.cases], np.bool_)


def groups_of(cases: Sequence[RunCase]) -> Indices:
    """[cases]: each case's cluster, numbered from 0. Cases of one group, and near copies, are not independent."""
    parent = list(range(len(cases)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first_of_group: dict[str, int] = {}
    first_of_state: dict[str, int] = {}
    for index, case in enumerate(cases):
        if case.group is not None:
            parent[root(index)] = root(first_of_group.setdefault(case.group, index))
        if not case.blank:
            parent[root(index)] = root(first_of_state.setdefault(case.likeness or case.state_hash, index))
    return np.unique(np.array([root(index) for index in range(len(parent))], np.intp), return_inverse=True)[1]
