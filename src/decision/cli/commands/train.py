"""``decision train``"""

from dataclasses import replace
from pathlib import Path

import typer

from decision import api
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.data import DATA_FLAGS, data_flags
from decision.cli.flags.model import MODEL_FLAGS
from decision.cli.flags.parameters import JSON, argument, flag, switch


@command(
    argument("data", str, "DATA", "A labelled file, -, or hf:OWNER/NAME."),
    flag("out", Path, "DIR", "The trained folder, which every command takes as --model.", ...),
    flag("method", str, "head|finetune|lora|cluster", "Heads, a tuned encoder, LoRA, or heads without labels.", "head"),
    flag("add", list[str], "REVIEWED", "Corrected rows to train on as well. The holdout stays as it was. Repeatable."),
    flag("holdout", float, "SHARE", "Rows kept out for calibrate. Default: what certifying 5% error needs."),
    flag("seed", int, "N", "Of every split and shuffle.", 0, min=0, max=2**32 - 1),
    flag("steps", int, "N", "For finetune and lora. Default: up to five passes, and two.", min=1),
    flag("learning_rate", float, "RATE", "For finetune and lora. Default: 0.0002, or less for a wide encoder."),
    switch("no_text", "Keep the states out of the holdout's run."),
    switch("overwrite", "Replace the training that DIR holds."),
    JSON,
    *DATA_FLAGS,
    model=MODEL_FLAGS,
)
def train(given: Given) -> None:
    """Make a model accurate on your questions, from a few hundred labelled rows.

    --model auto tries a few small encoders, which on a CPU are the fastest and often the most accurate.
    With no labels yet, --method cluster learns from the rows alone.
    """
    from decision.cli import next_steps, output
    from decision.train.settings import HOLDOUT_FOLDER

    result = api.train(**given.keywords, progress=output.progress)
    holdout, out = result.findings.holdout, given["out"]
    output.show_result(result, given.json)
    output.note(f"Wrote the model to {out}. The full report is {out / 'report.html'}")
    if given.model.model is None and given.model.adapter is None and not given["add"] and given["method"] != "cluster":
        output.note("--model auto tries small encoders, which are much faster and often more accurate.")
    if holdout:
        output.next_step(next_steps.spelled(["calibrate", out / HOLDOUT_FOLDER]), "to learn what can be automated")
    else:
        flags = data_flags(replace(given.data, questions=None, state_columns=()))  # The folder has those.
        words = ["calibrate", "NEW_DATA", *flags, "--model", out]
        output.next_step(next_steps.spelled(words), "once other rows have labels")
    if errors := [error for block in (holdout.blocks if holdout else ()) for error in block.errors if error]:
        output.error(f"{len(errors):,} of the held-out decisions failed, and count as wrong. The first: {errors[0]}")
        raise typer.Exit(exit_codes.FAILED)
