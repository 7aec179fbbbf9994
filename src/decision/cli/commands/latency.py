"""``decision latency``"""

from pathlib import Path

import typer

from decision import api
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.model import MODEL_FLAGS
from decision.cli.flags.parameters import JSON, flag, switch


@command(
    flag("request", str, "FILE", "Time this request: state and questions. - reads standard input."),
    flag("questions", str, "FILE", "Time these questions, asked about the built-in ticket."),
    flag("warmup", int, "N", "Untimed requests that go first.", 20),
    flag("timed", int, "N", "Timed requests of each kind.", 200),
    flag("budget", float, "SECONDS", "Send fewer, to finish in about this long after loading.", 120),
    switch("sweep", "Also vary the state's length, the question count and the concurrency."),
    flag("out", list[Path], "FILE", "Write a .json for gate, an .html with plots, or a .md. Repeatable."),
    JSON,
    model=MODEL_FLAGS,
)
def latency(given: Given) -> None:
    """Measure how fast a model answers, here or at --url.

    Every request has a new state, so that no cache flatters the result. With no engine in --model, --url names a
    /v1/systemone server.
    """
    from decision.cli import next_steps, output
    from decision.diagnose.latency.measurement import timed_model
    from decision.reports.latency import cautions

    result, model = api.latency(**given.keywords, progress=output.progress), timed_model(given.model)
    output.show_result(result, given.json, cautions(result.findings))
    output.wrote(result)
    if result.findings.failed:
        raise typer.Exit(exit_codes.FAILED)
    if stored := [path for path in result.written if path.suffix.lower() == ".json"]:
        following = ["gate", "RUN", "--latency", str(stored[0]), "--max-p95-ms", "LIMIT"]
        output.next_step(next_steps.spelled(following), "to hold this speed in CI")
    elif model.remote:
        output.next_step(next_steps.spelled(["batch", "INPUT", "--out", "FILE"], model), "to answer a whole file")
    else:
        output.next_step(next_steps.spelled(["serve"], model), "to answer over HTTP")
