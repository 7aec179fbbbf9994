"""``decision latency``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from decision.cli import exit_codes
from decision.cli.flags.model import with_model_options
from decision.loading.options import ModelOptions
from decision.support.shell import shell_word

if TYPE_CHECKING:
    from decision.core.requests import Request


@with_model_options
def latency(
    request: Annotated[
        str | None, typer.Option(metavar="FILE", help="Time this request: state and questions. - reads standard input.")
    ] = None,
    questions: Annotated[
        str | None, typer.Option(metavar="FILE", help="Time these questions, asked about the built-in ticket.")
    ] = None,
    warmup: Annotated[int, typer.Option(metavar="N", help="Untimed requests that go first.")] = 20,
    timed: Annotated[int, typer.Option(metavar="N", help="Timed requests of each kind.")] = 200,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Send fewer, to finish in about this long after loading.")
    ] = 120,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Also vary the state's length, the question count and the concurrency.")
    ] = False,
    out: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Write a .json for gate, an .html with plots, or a .md. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    options: ModelOptions,
) -> None:
    """Measure how fast a model answers, here or at --url.

    Every request has a new state, so that no cache flatters the result. With no engine in --model, --url names a
    /v1/systemone server.
    """
    from decision.cli import output
    from decision.cli.next_steps import model_flags
    from decision.diagnose.latency.measurement import Settings, measure_latency, timed_model
    from decision.loading.images import require_image_reader
    from decision.reports.latency import SUFFIXES, cautions, latency_document, latency_json, write_latency_report
    from decision.reports.render.files import check_report_path
    from decision.reports.render.terminal import to_terminal

    settings, paths = Settings(warmup=warmup, timed=timed, budget=budget, sweep=sweep), out or []
    for path in paths:
        check_report_path(path, SUFFIXES)
    asked = _asked(request, questions)
    if asked is None and options.adapter:
        output.warn("heads answer only the questions that they were trained on. To time any, pass --questions.")
    options = timed_model(options)
    if asked and asked.images:
        require_image_reader(options)
    with output.progress("Requests sent") as report:
        result = measure_latency(options, asked, settings, report)

    for path in paths:
        write_latency_report(result, path)
    if as_json:
        output.show_json(latency_json(result))
    else:
        output.show(to_terminal(latency_document(result, with_cautions=False)), "")
    for caution in cautions(result):
        output.warn(caution.text)
    if paths:
        output.note(f"Wrote {', '.join(map(str, paths))}")
    if result.failed:
        raise typer.Exit(exit_codes.FAILED)
    if stored := [shell_word(str(path)) for path in paths if path.suffix.lower() == ".json"]:
        output.next_step(f"decision gate RUN --latency {stored[0]} --max-p95-ms LIMIT", "to hold this speed in CI")
    elif options.remote:
        output.next_step(f"decision batch INPUT --out FILE{model_flags(options)}", "to answer a whole file")
    else:
        output.next_step(f"decision serve{model_flags(options)}", "to answer over HTTP")


def _asked(request: str | None, questions: str | None) -> "Request | None":
    from decision.cli.ask_input import gather_request
    from decision.datasets.documents import read_questions
    from decision.diagnose.latency.workloads import DEFAULT_REQUEST

    if request is not None:
        return gather_request(None, (), questions, request)
    return None if questions is None else replace(DEFAULT_REQUEST, questions=read_questions(questions))
