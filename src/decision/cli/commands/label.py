"""``decision label``"""

import sys
from pathlib import Path

from decision import api
from decision.cli.command import Given, command
from decision.cli.flags.data import DATA_FLAGS
from decision.cli.flags.model import MODEL_FLAGS
from decision.cli.flags.parameters import JSON, argument, flag, switch


@command(
    argument("source", str, "SHEET", "A table of rows, with or without some labels."),
    flag("out", Path, "DIR", "Holds the rounds, and at the end the finished sheet, its report and a model.", ...),
    flag("max_error", float, "RATE", "The share of the model's rows that may be wrong. Default: 0.05."),
    flag("teacher", str, "MODEL", "A larger model that gives the teaching labels, or a .toml file of its options."),
    switch("new_rows", "Also certify the model for rows outside the sheet, at the cost of more labels."),
    switch("open", "Label on a local page, in place of the files."),
    flag("host", str, "HOST", "For --open. Default: 127.0.0.1. With 0.0.0.0, a phone on the network can join."),
    flag("port", int, "PORT", "For --open. Default: a free one.", min=0, max=65535),
    flag("seed", int, "N", "Of every draw. Default: 0.", min=0, max=2**32 - 1),
    JSON,
    *DATA_FLAGS,
    model=MODEL_FLAGS,
)
def label(given: Given) -> None:
    """Finish an unlabelled sheet with a certified error rate, labelling only a part of it.

    Fill in the file that it names, and run the same command again, until it is done. --model defaults to auto here.
    """
    from decision.cli import next_steps, output

    def ready(url: str) -> None:
        import webbrowser

        output.note(f"Label at {url}\nEach label is saved at once. Ctrl-C stops.")
        if sys.stdout.isatty():
            webbrowser.open(url)

    result = api.label(**given.keywords, ready=ready, progress=output.progress)
    status, out = result.findings, given["out"]
    output.show_result(result, given.json)
    if status.to_label:
        columns = " and ".join(each.name for each in status.questions[:3]) + " …" * (len(status.questions) > 3)
        output.next_step(f"fill in {columns} in {status.to_label}, save it, and run this command again.")
        return
    output.note(f"Wrote {status.finished}. The full report is {out / 'report.html'}")
    if (made := status.ledger.made) and any(made.automates.values()):
        words = ["batch", "NEW_ROWS", "--model", out, "--max-error", f"{status.ledger.max_error:g}", "--out", "OUTPUT"]
        output.next_step(next_steps.spelled(words), "to answer new rows")
