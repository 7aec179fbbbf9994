"""``decision train``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decision.cli import exit_codes
from decision.cli.flags.data import data_flags, with_data_options
from decision.cli.flags.model import with_model_options
from decision.datasets.options import DataOptions
from decision.loading.options import ModelOptions
from decision.support.errors import InputError
from decision.support.shell import shell_line

if TYPE_CHECKING:
    from decision.train.results import TrainingResult


@with_model_options
@with_data_options
def train(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A labelled file, -, or hf:OWNER/NAME.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The adapter's folder, for --adapter.")],
    method: Annotated[
        str, typer.Option(metavar="head|lora", help="A linear head for each question, or a LoRA adapter.")
    ] = "head",
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Rows kept out for calibrate. Default: what certifying 5% error needs."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Of every split and shuffle.")] = 0,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="LoRA's steps, of two examples each. Default: two passes.")
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(metavar="RATE", help="LoRA's. Default: 0.0002.")] = None,
    no_text: Annotated[bool, typer.Option("--no-text", help="Keep the states out of the holdout's run.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the adapter that DIR holds.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    data_options: DataOptions,
    options: ModelOptions,
) -> None:
    """Make a model accurate on your questions, from a few hundred labelled rows."""
    from decision.cli import output
    from decision.cli.image_support import require_reader_of
    from decision.cli.next_steps import how_to_resume
    from decision.datasets.dataset import read_dataset
    from decision.loading.cascade import first_alone
    from decision.train.settings import CHECKPOINT_FILE, Settings

    settings = Settings(method, holdout, seed, steps, learning_rate, keep_text=not no_text, overwrite=overwrite)
    if out == Path("-"):
        raise InputError("--out names a folder. For the results on standard output, pass --json.")
    if data.startswith("hf:") and data.count(":") == 1:
        data += ":train"  # Other commands prefer the test split.
    dataset = read_dataset(data, data_options)
    require_reader_of(dataset.cases, first_alone(options))

    from decision.reports.render.terminal import to_terminal
    from decision.reports.training import training_document, training_json, write_training_reports
    from decision.train.workflow import train_adapter

    try:
        result = train_adapter(dataset, options, settings, out, output.progress)
    except KeyboardInterrupt as interrupt:
        if (out / CHECKPOINT_FILE).is_file():
            interrupt.add_note(how_to_resume())
        raise
    write_training_reports(result)
    if as_json:
        output.show_json(training_json(result))
    else:
        output.show(to_terminal(training_document(result)), "")
    output.note(f"Wrote the adapter to {out}. The full report is {out / 'report.html'}")
    _name_next_step(result, data_options, options)
    errors = [error for block in (result.holdout.blocks if result.holdout else ()) for error in block.errors if error]
    if errors:
        output.error(f"{len(errors):,} of the held-out decisions failed, and count as wrong. The first: {errors[0]}")
        raise typer.Exit(exit_codes.FAILED)


def _name_next_step(result: "TrainingResult", data_options: DataOptions, options: ModelOptions) -> None:
    from decision.cli import output
    from decision.cli.next_steps import model_flags
    from decision.train.settings import HOLDOUT_FOLDER

    if result.holdout:
        command = ["decision", "calibrate", str(result.folder / HOLDOUT_FOLDER)]
        output.next_step(shell_line(command), "to learn what can be automated")
        return
    adapted = model_flags(replace(options, adapter=str(result.folder), calibration=None))
    command = [
        "decision",
        "calibrate",
        "NEW_DATA",
        *data_flags(data_options),
        "--out",
        str(result.folder / "calibration.json"),
    ]
    output.next_step(shell_line(command) + adapted, "once other rows have labels")
