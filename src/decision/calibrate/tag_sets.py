"""Certifying a multi's whole sets, beside its tags. Errors in tags add up, and are not independent."""

from dataclasses import replace

from decision.analysis.automation import with_temperatures
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.calibrate.certificates import Certificate, certify_questions
from decision.calibrate.labelled import LabelledDecisions, as_labelled
from decision.core.calibration import Calibration
from decision.core.compound.multi import Multi
from decision.runs.set_blocks import SetBlock


def as_whole_sets(rows: LabelledDecisions, calibration: Calibration) -> LabelledDecisions:
    """The rows as they will be answered: under the calibration's temperatures, and with each set as one decision."""
    return as_labelled(with_whole_sets(with_temperatures(rows.run, calibration)), rows.warnings)


def with_set_certificates(
    found: tuple[Certificate, ...], wholes: LabelledDecisions, max_errors: list[float]
) -> tuple[Certificate, ...]:
    """Those of the sets, and then those ``found`` with each tag's marked."""
    if not (blocks := tuple(block for block in wholes.run.blocks if isinstance(block, SetBlock))):
        return found
    sets = as_labelled(replace(wholes.run, blocks=blocks), ())
    tags = {part.fingerprint for _, whole, _ in sets.run.wholes if isinstance(whole, Multi) for part in whole.parts}
    tags -= {block.question.fingerprint for block in wholes.run.blocks}  # Also asked as a plain question.
    return (
        *(replace(each, of="set") for each in certify_questions(sets, sets.outcomes, max_errors)),
        *(replace(each, of="tag") if tags.issuperset(each.questions) else each for each in found),
    )
