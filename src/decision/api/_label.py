"""``decision label``"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from decision.api.bars import bars
from decision.api.keywords import Data, LabelledKeywords
from decision.api.result import Result
from decision.datasets.in_memory import data_source
from decision.datasets.options import DataOptions
from decision.label.settings import LabelSettings
from decision.label.status import Status
from decision.label.workflow import open_labelling
from decision.loading.cascade import member_options
from decision.loading.options import ModelOptions
from decision.loading.trained import as_untrained, stored_questions
from decision.reports.labelling import labelling_document, labelling_json
from decision.reports.render.files import reports_in, write_document
from decision.support.errors import InputError
from decision.support.extras import needing_extra
from decision.support.paths import Place, output_path, user_path
from decision.support.progress import Progress


def label(
    source: Data,
    *,
    out: Place,
    max_error: float | None = None,
    teacher: Place | None = None,
    new_rows: bool = False,
    seed: int | None = None,
    open: bool = False,
    host: str | None = None,
    port: int | None = None,
    ready: Callable[[str], None] | None = None,
    progress: Progress = bars,
    **keywords: Unpack[LabelledKeywords],
) -> Result[Status]:
    """Take in the labels that a person has filled in, and write the next rows to label, or the finished sheet.

    With ``open``, serve a page for that until the sheet is finished or a signal comes. ``ready`` is given its URL.
    """
    if not open and (host, port) != (None, None):
        raise InputError("--host and --port say where --open serves its page. Add --open, or leave them out.")
    options: dict[str, Any] = dict(keywords)
    data, model = DataOptions.take(options), ModelOptions.of(options | {"max_error": max_error})
    model.refuse(("cascade_to", "cascade_below"), "decision label, where a second model is the --teacher")
    data, teaching = replace(data, stored_questions=stored_questions(model)), None
    model = replace(model, max_error=None)
    if teacher is not None:
        model, teaching = member_options(replace(model, cascade_to=str(teacher)))
    settings, folder = LabelSettings(as_untrained(model), teaching, max_error, new_rows, seed), output_path(out)
    sheet = user_path(rows) if isinstance(rows := data_source(source), str) else rows
    opened = partial(open_labelling, sheet, folder, data, settings, progress)
    if open:
        with needing_extra("serve", "decision label --open"):
            from decision.serve.labelling.server import serve_page
            from decision.serve.server import bind
        with bind(host or "127.0.0.1", port or 0) as listener, opened() as labelling:
            serve_page(labelling, listener, ready or (lambda url: None), _result)
    with opened() as labelling:  # Afresh after the page, which may have been open for days.
        return _result(labelling.by_files())


def _result(status: Status) -> Result[Status]:
    document, as_json = labelling_document(status), labelling_json(status)
    if status.finished:
        write_document(document, *reports_in(status.out), as_json=as_json)
    written = (status.finished or status.to_label, status.second_look)
    return Result(status, as_json, document, tuple(filter(None, written)))
