"""From model options to a Decider: ``plan`` makes the checks, and then ``ModelPlan.load`` loads the weights."""

import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from decision.core.calibration import Calibration, Guarantees, no_calibration, require_level
from decision.core.compound.parts import wholes_of
from decision.core.compound.screening import check_compounds
from decision.core.decider import Decider
from decision.core.provenance import CascadeStep
from decision.core.requests import Request
from decision.core.seams import Scorer, no_audio, no_images
from decision.datasets.cases import Case
from decision.loading.calibrations import CalibrationFile
from decision.loading.cascade import member_options
from decision.loading.engines.plan import ScorerPlan, engine_for
from decision.loading.loaded import Loaded
from decision.loading.options import CASCADE_BELOW, STARTER_MODEL, ModelOptions
from decision.scorers.cascade import CascadeScorer, Member
from decision.support.errors import InputError, located
from decision.support.paths import Place, user_path

logger = logging.getLogger(__name__)


def load(model: str | os.PathLike[str] | None = None, **options: Any) -> Decider:
    """Load a model from a folder, the hub, a GGUF file or a server, or with no name the starter model.

    The keywords are the command line's model options, such as ``revision``, ``device``, ``precision``, ``rotations``,
    ``calibration`` and ``max_error``. Unlike a command, this reads no ``DECISION_<NAME>`` and no ``decision.toml``.
    """
    loaded = Loaded.now(ModelOptions.of({"model": model, **options}))
    decider = plan(loaded.options).load()
    decider.loaded, decider.read_questions = loaded, _questions_in
    return decider


def _questions_in(file: Place) -> object:
    from decision.datasets.documents import read_questions

    return wholes_of(read_questions(user_path(os.fspath(file)).absolute()))  # So that "-" is not standard input.


@dataclass(frozen=True)
class ModelPlan:
    """A model that has passed every check that needs no weights."""

    options: ModelOptions
    scorer: ScorerPlan
    calibration: CalibrationFile | None
    members: tuple[ModelOptions, ...]  # Each model's own options: one, or a cascade's two.
    lender: Decider | None = None  # It has the weights already.

    @property
    def guarantees(self) -> Guarantees:
        """What the calibration certifies, as far as its file tells."""
        stored = self.calibration and self.calibration.stored
        return stored if isinstance(stored, Calibration) else Guarantees()

    @property
    def automates(self) -> bool:
        """Whether answers will have ``automate``."""
        return self.options.max_error is not None or bool(self.guarantees.option_thresholds)

    def require_images(self, place: str | None = None) -> None:
        """Refuse a model that cannot read images. ``place`` is that of a data file's first one."""
        if obstacle := self.scorer.image_obstacle:
            error = no_images(self.members[-1].name, obstacle)
            remedy = "For a table's text alone, pass --image-column none."
            raise InputError(f"{place}: {error.message} {remedy}") if place else error

    def require_audio(self, place: str | None = None) -> None:
        """Refuse a model that cannot hear audio. ``place`` is that of a data file's first clip."""
        if not self.scorer.hears_audio:
            error = no_audio(self.members[-1].name)
            remedy = "For a table's text alone, pass --audio-column none."
            raise InputError(f"{place}: {error.message} {remedy}") if place else error

    def require_questions(self, request: Request) -> None:
        """Refuse a rank or an act that cannot be answered so."""
        check_compounds(request, cascade=len(self.members) > 1, automate=self.options.max_error is not None)

    def require_media_of(self, request: Request, place: str | None = None) -> None:
        if request.has_audio:
            self.require_audio(place)
        if request.images:
            self.require_images(place)

    def require_images_of(self, cases: Iterable[Case]) -> None:
        """And their audio, and their questions."""
        asked = None
        for case in cases:
            self.require_media_of(case.request, case.place)
            if case.request.questions is not asked:  # Rows share their questions.
                asked = case.request.questions
                with located(case.place):
                    self.require_questions(case.request)

    def lent_by(self, model: object) -> "ModelPlan":
        """``model`` is what the caller gave for these options. A loaded Decider lends its weights."""
        if not (isinstance(model, Decider) and isinstance(model.loaded, Loaded)):
            return self
        # A cascade has its first model's calibration built in.
        is_rebuilt = len(self.members) > 1 and self.options.calibration != model.loaded.options.calibration
        return self if is_rebuilt else replace(self, lender=model)

    def load(self) -> Decider:
        if self.lender:
            return self._decider(self.lender.scorer).borrowing(self.lender)
        with ExitStack() as opened:  # The scorer may have started a server.
            decider = self._decider(opened.enter_context(closing(self.scorer.open())))
            opened.pop_all()
        return decider

    def _decider(self, scorer: Scorer) -> Decider:
        if (file := self.calibration) is None:
            return Decider(scorer)
        calibration = file.applied_to(scorer.provenance, force=self.options.force_calibration)
        if self.options.calibration is None:
            logger.info("Using %s.", file.path)
        with located(str(file.path)):
            return Decider(scorer, calibration, self.options.max_error, self.options.coverage)


def plan(options: ModelOptions, *, retry: bool = True) -> ModelPlan:
    """Reads only small files. Without ``retry``, a server's passing fault fails its request at once."""
    if options.cascade_to is not None:
        found = _plan_cascade(options, retry)
    else:
        options.refuse(("cascade_below",), "one model, without --cascade-to")
        if options.model is None and options.adapter is None:
            note = "Using the starter model, %s. It is small: for real work, choose one with --model."
            logger.info(note, STARTER_MODEL)
        scorer = engine_for(options)(options, retry=retry)
        found = ModelPlan(options, scorer, CalibrationFile.find(options, scorer.calibrations), (options,))
    if options.max_error is not None:
        if found.calibration is None:
            raise no_calibration()
        if isinstance(found.calibration.stored, Calibration):  # Another program's is known only with the model.
            with located(str(found.calibration.path)):
                found.calibration.stored.automation(options.max_error)
    if options.coverage is not None:
        if found.calibration is None:
            raise no_calibration("--coverage")
        with located(str(found.calibration.path)):
            require_level(found.guarantees.coverages, options.coverage, "--coverage")
    return found


def _plan_cascade(options: ModelOptions, retry: bool) -> ModelPlan:
    """``--calibration`` is the first model's, or else one that was fitted on a run of the whole cascade."""
    members = member_options(options)
    file = CalibrationFile.find(options)
    step = file.stored.provenance.cascade if file and isinstance(file.stored, Calibration) else None
    if (options.max_error or options.coverage) and step is None:
        flag = "--max-error" if options.max_error else "--coverage"
        raise InputError(
            f"{flag} needs a calibration of the whole cascade, because one model's thresholds do not hold on the "
            "questions that a cascade leaves it. Run decision eval with --cascade-to, and calibrate that run."
        )
    first = plan(replace(members[0], calibration="none") if step else members[0], retry=retry)
    with located("--cascade-to"):
        second = plan(members[1], retry=retry)
    return ModelPlan(options, _CascadePlan(options, first, second, step), file if step else None, members)


class _CascadePlan(ScorerPlan):
    def __init__(self, options: ModelOptions, first: ModelPlan, second: ModelPlan, step: CascadeStep | None) -> None:
        """``step`` is the cascade as it was calibrated, if it was."""
        self.options, self._first, self._second, self._step = options, first, second, step
        self.image_obstacle = second.scorer.image_obstacle  # It answers whatever the first model refuses.
        self.hears_audio = second.scorer.hears_audio

    def open(self) -> Scorer:
        with ExitStack() as opened:
            first = Member.of(opened.enter_context(self._first.load()))
            with located("--cascade-to"):
                second = Member.of(opened.enter_context(self._second.load()))
            opened.pop_all()
        below = self.options.cascade_below or (self._step.below if self._step else CASCADE_BELOW)
        logger.info("Answers with a probability below %g go on to %s.", below, second.scorer.info.name)
        first = replace(first, temperatures=self._step.first_temperatures) if self._step else first
        return CascadeScorer(first, second, below)
