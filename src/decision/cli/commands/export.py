"""``decision export``"""

from pathlib import Path

from decision import api
from decision.cli.command import Given, command
from decision.cli.flags.data import DATA_FLAGS
from decision.cli.flags.parameters import JSON, argument, flag, switch


@command(
    argument("model", str, "DIR", "A trained folder, or with --questions an embedding model or a classifier."),
    flag("out", Path, "OUT", "A new folder, for --model.", ...),
    switch("int8", "About twice as fast. It is compared with float32 and certified again, on held-out rows."),
    flag("data", str, "DATA", "Those rows. Default: the trained folder's holdout."),
    flag("calibration", str, "FILE|none", "A calibration file. Default: calibration.json in DIR."),
    flag("revision", str, "REV", "The hub branch, tag or commit."),
    JSON,
    *DATA_FLAGS,
)
def export(given: Given) -> None:
    """Write a small encoder with its questions and thresholds as one folder, which runs without torch."""
    from decision.cli import next_steps, output

    output.show_result(api.export(**given.keywords, progress=output.progress), given.json)
    output.next_step(
        next_steps.spelled(["batch", "INPUT", "--out", "OUTPUT", "--model", given["out"]]), "to answer a file"
    )
