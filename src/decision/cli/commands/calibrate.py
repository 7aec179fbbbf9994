"""``decision calibrate``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decision.cli.flags.data import with_data_options
from decision.cli.flags.model import with_model_options
from decision.datasets.options import DataOptions
from decision.loading.options import STARTER_MODEL, ModelOptions
from decision.support.errors import InputError
from decision.support.shell import shell_line

if TYPE_CHECKING:
    from decision.runs.run import Run


@with_model_options
@with_data_options
def calibrate(
    source: Annotated[
        str, typer.Argument(metavar="RUN_OR_DATA", help="A run, which needs no model, or labelled data to evaluate.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A file, or the model's folder. Default: calibration.json, here or for a holdout in its adapter.",
        ),
    ] = None,
    max_error: Annotated[
        list[float] | None,
        typer.Option(metavar="RATE", help="An error level to certify. Repeatable. Default: 0.01 and 0.05."),
    ] = None,
    soft_labels: Annotated[
        bool, typer.Option("--soft-labels", help="Fit temperatures to the label distributions, where rows have them.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The report, as .html or .md. Default: .html beside --out.")
    ] = None,
    write_config: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Also put the temperatures in this StartLux decision_config.json or folder."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    data_options: DataOptions,
    options: ModelOptions,
) -> None:
    """Fit temperatures, and certify which answers can be automated."""
    from decision.calibrate import fitting, startlux
    from decision.cli import output
    from decision.cli.next_steps import batch_command, model_flags, options_of
    from decision.core.calibration import write_calibration
    from decision.loading.calibrations import FILE_NAME
    from decision.reports.calibration import calibration_document, calibration_json, report_path
    from decision.reports.render.files import write_document
    from decision.reports.render.terminal import to_terminal
    from decision.runs.folder import is_run, read_run

    levels = max_error or fitting.DEFAULT_MAX_ERRORS
    fitting.check_levels(levels)
    adapter = _adapter_around(Path(source))
    out = fitting.calibration_place(out or adapter or Path())
    report = report_path(out, report)
    config = startlux.find_config(write_config) if write_config else None

    stored = is_run(Path(source))
    run = read_run(Path(source)) if stored else _evaluate(source, data_options, options)
    if stored and options.model not in (None, run.info.provenance.model):
        output.warn(f"{source} is a run of {run.info.provenance.model}, so the model {options.model} is not used.")
    if config and run.info.provenance.cascade:
        raise InputError("--write-config takes one model's temperatures, and this run is of a cascade. Leave it out.")
    result = fitting.calibrate_run(run, levels, soft=soft_labels)
    document = calibration_document(result, run.info)
    write_calibration(out, result.calibration)
    write_document(document, report)
    backup = startlux.write_config(config, result.calibration) if config else None
    if as_json:
        output.show_json(calibration_json(result))
    else:
        output.show(to_terminal(document), "")
    output.note(f"Wrote {out} and {report}.")
    if config:
        output.note(f"Wrote the temperatures into {config}. The earlier file is {backup}.")
    certified = [each.max_error for each in result.calibration.thresholds if each.min_probability is not None]
    if not run.info.provenance.verified and run.info.timings is None:  # Imported answers, which no model here repeats.
        command = ["decision", "eval", "NEW_DATA", "--predictions", "FILE", "--calibration", str(out)]
        output.next_step(shell_line(command), "to check it on other rows")
        return
    model = options_of(run.info.provenance, str(adapter) if adapter else options.adapter) if stored else options
    if stored and options.model is None and model.model == STARTER_MODEL:
        model = replace(model, model=None, revision=None)
    is_found = options.calibration is None and model.adapter is not None and out == Path(model.adapter, FILE_NAME)
    model = replace(
        model,
        calibration=None if is_found else str(out),
        force_calibration=False,
        max_error=max(certified, default=None),
    )
    output.next_step(batch_command(run.info.data, data_options) + model_flags(model, without=()), "to use it")


def _adapter_around(source: Path) -> Path | None:
    """The adapter whose holdout this is."""
    from decision.loading.adapter_folder import TRAINING_FILE
    from decision.train.settings import HOLDOUT_FOLDER

    if (source / TRAINING_FILE).is_file():
        holdout = source / HOLDOUT_FOLDER
        remedy = f"Name its held-out run, {holdout}" if holdout.is_dir() else "Name labelled data, and pass --adapter"
        raise InputError(f"{source} is an adapter. {remedy}.")
    return source.parent if source.name == HOLDOUT_FOLDER and (source.parent / TRAINING_FILE).is_file() else None


def _evaluate(source: str, data_options: DataOptions, options: ModelOptions) -> "Run":
    from decision.cli import output
    from decision.cli.image_support import require_reader_of
    from decision.cli.next_steps import how_to_resume
    from decision.datasets.dataset import read_dataset
    from decision.evaluate.evaluation import Destination, evaluate_model
    from decision.evaluate.selection import select_cases
    from decision.loading.load import build_decider

    selection, destination = select_cases(read_dataset(source, data_options)), Destination()
    destination.check(selection.source)
    require_reader_of(selection.cases, options)
    # The calibration that this one replaces may no longer fit the model, which must not stand in the way.
    with build_decider(replace(options, calibration="none")) as decider, output.progress("Evaluating") as report:
        try:
            run, folder = evaluate_model(decider, selection, destination, report=report)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(how_to_resume())
            raise
    output.note(f"The run is kept in {folder}. Calibrating from there needs no model.")
    return run
