"""``decision calibrate``"""

from dataclasses import replace
from pathlib import Path

from decision import api
from decision.analysis.option_targets import METAVAR
from decision.cli.command import Given, command
from decision.cli.flags.data import DATA_FLAGS
from decision.cli.flags.model import MODEL_FLAGS
from decision.cli.flags.parameters import JSON, argument, flag, switch
from decision.loading.options import STARTER_MODEL


@command(
    argument("source", str, "RUN_OR_DATA", "A run, which needs no model, or labelled data to evaluate."),
    flag("out", Path, "FILE", "A file or a model's folder. Default: calibration.json, here or in a trained folder."),
    flag("max_error", list[float], "RATE", "An error level to certify. Repeatable. Default: 0.01 and 0.05."),
    flag(
        "min_precision",
        list[str],
        METAVAR,
        "Certify that at least X of OPTION's automated answers are right. Repeatable.",
    ),
    flag(
        "min_recall",
        list[str],
        METAVAR,
        "Certify that at least X of OPTION's rows are not automated as another. Repeatable.",
    ),
    flag("coverage", list[float], "SHARE", "Fit answer sets that hold the right option this often. Repeatable."),
    flag("tolerance", int, "LEVELS", "Let a score be off by this many levels and still count as right.", 0),
    switch("soft_labels", "Fit temperatures to the label distributions, where rows have them."),
    flag("report", Path, "FILE", "The report, as .html or .md. Default: .html beside --out."),
    flag("write_config", Path, "PATH", "Also put the temperatures in this StartLux decision_config.json or folder."),
    JSON,
    *DATA_FLAGS,
    model=MODEL_FLAGS,
)
def calibrate(given: Given) -> None:
    """Fit temperatures, and certify which answers can be automated."""
    from decision.api._calibrate import adapter_around
    from decision.cli import next_steps, output
    from decision.loading.calibrations import FILE_NAME
    from decision.loading.trained import stored_questions, trained_folder
    from decision.runs.folder import is_run
    from decision.support.paths import user_path

    result = api.calibrate(**given.keywords, progress=output.progress)
    output.show_result(result, given.json)
    output.wrote(result)
    info, out, model, source = result.findings.run, result.written[0], given.model, Path(given["source"])
    if not info.provenance.verified and info.timings is None:  # Imported answers, which no model here repeats.
        words = ["eval", "NEW_DATA", "--predictions", "FILE", "--calibration", str(out)]
        output.next_step(next_steps.spelled(words), "to check it on other rows")
        return
    if is_run(source):
        adapter = adapter_around(source)
        model = next_steps.options_of(info.provenance, str(adapter) if adapter else model.adapter)
        if given.model.model is None and model.model == STARTER_MODEL:
            model = replace(model, model=None, revision=None)
    folder = model.adapter or trained_folder(model)
    is_found = given.model.calibration is None and folder is not None and out == user_path(folder) / FILE_NAME
    certified = [each.max_error for each in result.findings.calibration.thresholds if each.min_probability is not None]
    model = replace(model, calibration=None if is_found else str(out), force_calibration=False)
    flags = next_steps.model_flags(replace(model, max_error=max(certified, default=None)), without=())
    stored = {question.fingerprint for question in stored_questions(model).values()}
    asked = (each.questions for each in result.findings.certificates if each.of != "set")
    has_questions = bool(stored) and all(map(stored.issuperset, asked))
    output.next_step(next_steps.batch_command(info.data, given.data, has_questions=has_questions) + flags, "to use it")
