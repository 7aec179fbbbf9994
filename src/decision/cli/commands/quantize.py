"""``decision quantize``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from decision import api
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.data import DATA_FLAGS, data_flags
from decision.cli.flags.model import MODEL_ARGUMENT, MODEL_FLAGS
from decision.cli.flags.parameters import JSON, LIMIT, flag, switch
from decision.loading.options import ModelOptions
from decision.support.shell import shell_word

if TYPE_CHECKING:
    from decision.quantize.findings import Study


@command(
    MODEL_ARGUMENT,
    switch("fp8", "FP8 weights and activations. Emulated without a GPU for them."),
    switch("fp8_weight", "FP8 weights only, to save memory."),
    switch("int8", "int8 weights and activations, for speed on a CPU."),
    flag("data", str, "DATA", "Cases, labelled or not. Default: bundled examples."),
    flag("out", Path, "DIR", "Save the quantised model in this new folder."),
    flag("min_agreement", float, "SHARE", "Fail, and save nothing, if fewer answers stay the same."),
    flag("max_accuracy_drop", float, "X", "Fail, and save nothing, unless at most this is lost: 0.02 is 2 points."),
    flag("runs", Path, "DIR", "A new folder for both runs and the report. Default: in runs/."),
    flag("baseline", Path, "RUN", "Reuse this run of the model on the same data as the base."),
    LIMIT,
    switch("no_text", "Keep the states out of the runs and the report."),
    JSON,
    *DATA_FLAGS,
    model=MODEL_FLAGS,
)
def quantize(given: Given) -> None:
    """Count the answers that FP8 or int8 changes, and save the quantised model.

    --precision is that of the base, with which the quantised model is compared.
    With --max-accuracy-drop it exits with 1 when that is not safe, and with 3 when the rows are too few to tell.
    """
    from decision.cli import next_steps, output
    from decision.reports.quantization_verdict import verdict_sentence

    result = api.quantize(**given.keywords, progress=output.progress)
    study, out = result.findings, given["out"]
    output.show_result(result, given.json)
    output.note(f"The full report is {study.folder / 'report.html'}")
    if not study.passed:
        output.error(f"{verdict_sentence(study)}{f' Nothing was saved in {out}.' if out else ''}")
        raise typer.Exit(exit_codes.FAILED if study.verdict == "not_safe" else exit_codes.INCONCLUSIVE)
    if study.verdict == "not_safe":
        saved = " The model was saved all the same." if study.saved else ""
        output.warn(f"{study.recipe} is not safe on these rows.{saved} To fail on that, pass --max-accuracy-drop.")
    if study.saved:
        output.note(f"Saved and verified. Use it with --model {shell_word(str(study.saved))}")
    elif study.verdict != "not_safe":
        output.note(f"Use it with --precision {study.recipe}, or save it with --out DIR.")
    words, model, purpose = _following(study, given)
    output.next_step(next_steps.spelled(words, model), purpose)
    if study.failed:
        raise typer.Exit(exit_codes.FAILED)


def _following(study: "Study", given: Given) -> tuple[list[Any], ModelOptions | None, str]:
    """The next command's words, the model that it runs, and its purpose."""
    run, saved = study.quantized.folder, study.saved
    if study.emulated:  # A calibration that is fitted here would be refused where the kernels are real.
        named = [saved] if saved else [study.base.info.provenance.model, "--precision", study.recipe]
        return ["calibrate", "DATA", "--model", *named], None, "on the hardware that will run it"
    if not study.comparison.labelled:
        return ["gate", run, "--baseline", study.base.folder, "--min-agreement", "0.98"], None, "to check this in CI"
    if given["data"] and study.quantized.info.data.sampled_from:  # Too few to calibrate on.
        model = replace(given.model, precision=study.recipe, calibration=None)
        model = replace(model, model=str(saved), revision=None, precision="auto") if saved else model
        return ["eval", given["data"], *data_flags(given.data)], model, "to measure it on every label"
    beside = ["--out", saved / "calibration.json"] if saved else []
    return ["calibrate", run, *beside], None, "to learn what can be automated"
