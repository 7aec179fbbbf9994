"""Saving a quantised checkpoint, which is reloaded and checked before it gets its name."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from decision.backends.pytorch.hardware import release_memory
from decision.core.provenance import Provenance
from decision.core.scores import Floats, Scores
from decision.evaluate.selection import Selection
from decision.loading.plan import plan
from decision.quantize.sides import Conversion, Side
from decision.quantize.trials import answer_alone
from decision.runs.run import Run
from decision.support.errors import ModelError
from decision.support.progress import Report
from decision.support.storage import whole_folder

_SAME_LOGITS = 1e-4  # The same arithmetic in the same order, where a GPU's sums alone may differ.


def save_verified(
    side: Side, conversion: Conversion, out: Path, selection: Selection, alone: Run, report: Report
) -> Provenance:
    """``alone`` has the answers that the reloaded model must repeat. Returns the saved model's provenance."""
    release_memory()
    with whole_folder(out, "saving") as scratch:
        conversion.write(alone.info.provenance, scratch)
        with plan(replace(side.model.options, model=str(scratch), revision=None, precision="auto")).load() as decider:
            again = answer_alone(decider, selection, report)
        del decider
        release_memory()  # Windows will not rename a folder while a file in it is mapped.
        if fault := _difference(alone, again):
            raise ModelError(f"the saved checkpoint {fault}, so {out} was not written. Use --precision instead.")
    return again.info.provenance.model_copy(update={"model": str(out)})


def _difference(studied: Run, reloaded: Run) -> str | None:
    moved = {"weights", "config"}
    for difference in studied.info.provenance.differences(reloaded.info.provenance):
        if difference.binding and difference.field not in moved:
            return f"is not the model that was studied ({difference})"
    before, after = _logits(studied), _logits(reloaded)
    if not before or before.keys() != after.keys():
        return "could not answer the sample that verifies it"
    largest = max(float(np.abs(before[key] - after[key]).max()) for key in before)
    return None if largest <= _SAME_LOGITS else f"gives logits that differ by {largest:.2g} once reloaded"


def _logits(run: Run) -> dict[tuple[int, str], Floats]:
    decisions = (decision for block in run.blocks for decision in block.decisions())
    return {(each.case, each.name): each.result.logits for each in decisions if isinstance(each.result, Scores)}
