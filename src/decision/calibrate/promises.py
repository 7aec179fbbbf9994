"""What a calibration is asked to promise besides error levels."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from decision.analysis.option_targets import find_option
from decision.core.calibration import Guarantees, OptionThreshold
from decision.runs.run import Run
from decision.support.errors import InputError, located, quote
from decision.support.shell import shell_word

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Promises:
    options: tuple[OptionThreshold, ...] = ()  # Still to be certified.
    coverages: tuple[float, ...] = ()
    tolerance: int = 0  # By how many levels a score may be off and still be right.

    @classmethod
    def made_by(cls, earlier: Guarantees) -> Self:
        """To certify the same again, on other scores."""
        return cls(earlier.option_thresholds, tuple(earlier.coverages), earlier.tolerance)

    @classmethod
    def asked_of(
        cls, run: Run, targets: Mapping[str, Mapping[str, float]], coverages: Sequence[float], tolerance: int
    ) -> Self:
        """``targets`` has the shares by ``Q=OPTION``, under ``min_precision`` and ``min_recall``."""
        if tolerance:
            _check_tolerance(run, tolerance)
        options: dict[tuple[str, str, str], OptionThreshold] = {}
        for kind, shares in targets.items():
            with located(f"--{kind.replace('_', '-')}"):
                for subject, share in shares.items():
                    _refuse_compound(run, subject)
                    for at, index in find_option(run, subject).items():
                        name, question = run.blocks[at].name, run.blocks[at].question
                        key, option = question.fingerprint, question.option_ids[index]
                        wanted = {"questions": (key,), "name": name, "option": option, "min_probability": None}
                        new = OptionThreshold.model_validate({**wanted, kind: share})
                        if options.setdefault((kind, key, option), new).target != share:
                            raise InputError(f"{quote(subject)} is given twice. Keep one.")
        return cls(tuple(options.values()), tuple(sorted(set(coverages))), tolerance)


def _refuse_compound(run: Run, subject: str) -> None:
    for name, whole, _ in run.wholes:
        if subject.partition("=")[0].strip() in (name, *whole.named_parts(name)):
            remedy = "Ask that tag as a noul" if whole.type == "multi" else "Raise the cost of that mistake"
            raise InputError(f"{quote(name)} is of the type {whole.type}, which only --max-error certifies. {remedy}.")


def _check_tolerance(run: Run, tolerance: int) -> None:
    scores = [block for block in run.blocks if block.question.type == "score"]
    if not scores:
        raise InputError("--tolerance is for score questions, and this run has none. Leave it out.")
    if narrow := [block for block in scores if len(block.question.options) <= tolerance + 1]:
        levels = len(narrow[0].question.options)
        fault = (
            f"with --tolerance {tolerance} no answer to {quote(narrow[0].name)} can be wrong: it has {levels} levels"
        )
        if len(narrow) == len(scores):
            raise InputError(f"{fault}. Lower it, or leave it out.")
        logger.warning("%s. So its threshold promises nothing.", fault)


def dropped_flags(earlier: Guarantees, now: Guarantees) -> list[str]:
    """The flags behind the promises of an earlier calibration that the new one does not make at any level."""
    kept = {(each.questions, each.option, each.min_recall is None) for each in now.option_thresholds}
    flags = [
        f"--min-{'precision' if each.min_precision else 'recall'} "
        + shell_word(f"{each.name}={each.option}:{each.target}")
        for each in earlier.option_thresholds
        if (each.questions, each.option, each.min_recall is None) not in kept
    ]
    flags += [f"--coverage {each}" for each in earlier.coverages if not now.coverages]
    return flags + [f"--tolerance {earlier.tolerance}"] * bool(earlier.tolerance and not now.tolerance)


def check_promises(targets: Mapping[str, Mapping[str, float]], coverages: Sequence[float], tolerance: int) -> None:
    """All that can be refused before there is a run."""
    for flag, shares in {"coverage": coverages, **{kind: each.values() for kind, each in targets.items()}}.items():
        for share in shares:
            if not 1e-6 <= share <= 1 - 1e-6:
                raise InputError(f"--{flag.replace('_', '-')} takes a fraction below 1, such as 0.9, not {share:g}.")
    if isinstance(tolerance, bool) or not isinstance(tolerance, int) or tolerance < 0:
        raise InputError(f"--tolerance takes a number of levels, such as 1, not {quote(tolerance)}.")
