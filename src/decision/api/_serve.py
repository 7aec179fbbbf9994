"""``decision serve``"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from decision.api.keywords import Asked, ServeKeywords
from decision.core.requests import Request
from decision.datasets.documents import questions_from
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.trained import stored_questions
from decision.monitor.record import record_place
from decision.serve.limits import LOG_DAYS, Limits
from decision.support.errors import InputError
from decision.support.extras import needing_extra
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.paths import Place


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    questions: Asked | None = None,
    log: Place | None = None,
    log_days: float | None = None,
    no_log_states: bool = False,
    audit_record: Place | None = None,
    ready: Callable[[str, str], None] | None = None,
    **keywords: Unpack[ServeKeywords],
) -> None:
    """Answer requests over HTTP until a signal comes. ``ready`` is given the model's name and the server's URL.

    ``questions`` are those that a request may leave out or name, in place of a trained folder's own.
    """
    options: dict[str, Any] = dict(keywords)
    with needing_extra("serve", "decision serve"):
        from decision.serve.access import key_from_environment
        from decision.serve.log import LogSettings
        from decision.serve.server import bind, serve_until_signal

    limits = {each.name: value for each in fields(Limits) if (value := options.pop(f"max_{each.name}", None))}
    key, model = key_from_environment(), ModelOptions.of(options, answering=True)
    asked = None if questions is None else questions_from(questions, stored_questions(model))
    if log is None and (log_days is not None or no_log_states or audit_record):
        raise InputError("--log-days, --no-log-states and --audit-record are about the log. Add --log FILE.")
    with bind(host, port) as listener, ExitStack() as stack:
        planned, settings = plan(model).lent_by(options.get("model")), None
        planned.require_questions(Request(None, asked or stored_questions(model)))
        if log is not None:
            beside = record_place(planned.calibration) if planned.calibration else None
            record = Path(audit_record) if audit_record else beside
            settings = LogSettings(Path(log), LOG_DAYS if log_days is None else log_days, not no_log_states, record)
            settings.check()
        decider = stack.enter_context(planned.load())
        decider.questions = asked or decider.questions
        # Only for a local model, since a server would have to be asked.
        if not (model.remote or model.cascade_to) and decider.scorer.image_obstacle() is None:
            limits.setdefault("body_bytes", MAX_RECORD_BYTES)
        announce = partial(ready, decider.model) if ready else lambda url: None
        serve_until_signal(decider, listener, Limits(**limits), key, announce, settings)
