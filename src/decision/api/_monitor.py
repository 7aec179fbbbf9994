"""``decision monitor``"""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from decision.api.bars import bars
from decision.api.keywords import Data, MonitorKeywords
from decision.api.result import Result
from decision.datasets.in_memory import data_source
from decision.datasets.options import DataOptions
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.stored_recipe import recipe_to_answer_by
from decision.loading.trained import stored_questions
from decision.monitor.samples import check_sample_place
from decision.monitor.workflow import AuditTask, Monitored, run_monitor
from decision.reports.monitoring import monitor_document, monitor_json
from decision.reports.render.files import check_report_path, write_document
from decision.support.errors import InputError, quote
from decision.support.paths import Place, expanded, output_path
from decision.support.progress import Progress


def monitor(
    source: Data | None = None,
    *,
    sample: int | None = None,
    out: Place | None = None,
    audit: Place | None = None,
    audit_record: Place | None = None,
    report: Place | None = None,
    progress: Progress = bars,
    **keywords: Unpack[MonitorKeywords],
) -> Result[Monitored]:
    """Test rows for drift, draw a ``sample`` of the automated ones into ``out``, and count the labels in ``audit``."""
    options: dict[str, Any] = dict(keywords)
    if (sample is None) != (out is None):
        raise InputError("--sample N and --out FILE go together: how many rows to draw, and where to write them.")
    if sample is not None and not (isinstance(sample, int) and sample > 0):
        raise InputError(f"--sample takes a number of rows, such as 50, not {quote(sample)}.")
    if source is None and (sample or audit is None):
        raise InputError("name the ROWS: new rows, an output of decision batch, or the log of decision serve.")
    sample_file, page = output_path(out) if out else None, output_path(report, "--report") if report else None
    if sample_file:
        check_sample_place(sample_file)
    if page:
        check_report_path(page)
    data_options = DataOptions.take(options)
    model = plan(ModelOptions.of(options, answering=True)).lent_by(options.get("model"))
    recipe = recipe_to_answer_by(model.options)
    data_options = replace(
        data_options,
        recipe=recipe and replace(recipe, other_columns="refuse"),  # Other columns would pass for drift.
        stored_questions=stored_questions(model.options),
    )
    record, labels = Path(audit_record) if audit_record else None, expanded(audit) if audit else None
    task = AuditTask(record, labels, sample, sample_file)
    found = run_monitor(None if source is None else data_source(source), data_options, model, task, progress)
    document = monitor_document(found, in_full=page is not None)
    if page:
        write_document(document, page)
    return Result(found, monitor_json(found), document, tuple(filter(None, (sample_file, page))))
