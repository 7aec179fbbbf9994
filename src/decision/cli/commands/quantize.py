"""``decision quantize``"""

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
from decision.support.shell import shell_line, shell_word

if TYPE_CHECKING:
    from decision.quantize.findings import Study

_EXAMPLES = "tickets.jsonl"
_CASES_IN_TERMINAL = 5


@with_model_options
@with_data_options
def quantize(
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="The same as --model.")] = None,
    fp8: Annotated[
        bool, typer.Option("--fp8", help="FP8 weights and activations. Emulated without a GPU for them.")
    ] = False,
    fp8_weight: Annotated[bool, typer.Option("--fp8-weight", help="FP8 weights only, to save memory.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="int8 weights and activations, for speed on a CPU.")] = False,
    data: Annotated[
        str | None, typer.Option("--data", metavar="DATA", help="Cases, labelled or not. Default: bundled examples.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the quantised model in this new folder.")
    ] = None,
    min_agreement: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Fail, and save nothing, if fewer answers stay the same.")
    ] = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for both runs and the report. Default: in runs/.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Reuse this run of the model on the same data as the base.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Take a seeded sample of N cases.")] = None,
    no_text: Annotated[bool, typer.Option("--no-text", help="Keep the states out of the runs and the report.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    data_options: DataOptions,
    options: ModelOptions,
) -> None:
    """Count the answers that FP8 or int8 changes, and save the quantised model.

    --precision is that of the base, with which the quantised model is compared.
    """
    from decision.cli import output
    from decision.cli.image_support import require_reader_of
    from decision.datasets.dataset import read_dataset
    from decision.datasets.examples import example_path
    from decision.evaluate.selection import select_cases

    recipes = [recipe for recipe, chosen in {"fp8": fp8, "fp8-weight": fp8_weight, "int8": int8}.items() if chosen]
    if len(recipes) != 1:
        raise InputError("choose one of --fp8 (for a GPU), --int8 (for a CPU) and --fp8-weight (for memory alone).")
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise InputError(f"--min-agreement takes a share from 0 to 1, such as 0.98, not {min_agreement}.")
    if Path("-") in (out, runs):
        raise InputError("--out and --runs name folders. For the results on standard output, pass --json.")
    if data is None:
        if data_options != DataOptions():
            raise InputError("the options that say how to read data need --data. Name the file there.")
        output.note("Using the bundled example tickets. To judge the model on your own cases, pass --data.")
    dataset = read_dataset(str(example_path(_EXAMPLES)) if data is None else data, data_options)
    selection = select_cases(dataset, unlabelled=True, keep_text=not no_text)
    options = options if name is None else replace(options, model=name)
    require_reader_of(selection.cases, options)

    from decision.quantize.study import Settings, run_study
    from decision.reports.quantization import shortfall, study_document, study_json, write_study_reports
    from decision.reports.render.terminal import to_terminal

    settings = Settings(recipes[0], runs, baseline, out, min_agreement, limit)
    study = run_study(options, selection, settings, output.progress, write_study_reports)
    if as_json:
        output.show_json(study_json(study))
    else:
        output.show(to_terminal(study_document(study, cases=_CASES_IN_TERMINAL)), "")
    output.note(f"The full report is {study.folder / 'report.html'}")
    if not study.passed:
        output.error(f"{shortfall(study)}{f' Nothing was saved in {out}.' if out else ''}")
        raise typer.Exit(exit_codes.FAILED)
    _name_next_step(study, [data, *data_flags(data_options)] if data else [], options)
    if study.failed:
        raise typer.Exit(exit_codes.FAILED)


def _name_next_step(study: "Study", data: list[str], options: ModelOptions) -> None:
    from decision.cli import output
    from decision.cli.next_steps import model_flags

    run = str(study.quantized.folder)
    if study.saved:
        output.note(f"Saved and verified. Use it with --model {shell_word(str(study.saved))}")
    else:
        output.note(f"Use it with --precision {study.recipe}, or save it with --out DIR.")
    if study.emulated:  # A calibration that is fitted here would be refused where the kernels are real.
        model = [str(study.saved)] if study.saved else [study.base.info.provenance.model, "--precision", study.recipe]
        command = shell_line(["decision", "calibrate", "DATA", "--model", *model])
        output.next_step(command, "on the hardware that will run it")
    elif study.comparison.labelled and data and study.quantized.info.data.sampled_from:  # Too few to calibrate on.
        saved = replace(options, model=str(study.saved), revision=None, precision="auto")
        flags = model_flags(
            saved if study.saved else replace(options, precision=study.recipe), without=("calibration",)
        )
        output.next_step(shell_line(["decision", "eval", *data]) + flags, "to measure it on every label")
    elif study.comparison.labelled:
        beside = ["--out", str(study.saved / "calibration.json")] if study.saved else []
        output.next_step(shell_line(["decision", "calibrate", run, *beside]), "to learn what can be automated")
    else:
        rule = ["--baseline", str(study.base.folder), "--min-agreement", "0.98"]
        output.next_step(shell_line(["decision", "gate", run, *rule]), "to check this in CI")
