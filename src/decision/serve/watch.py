"""The log's health, and what ``decision monitor`` would say of it, as metrics that are worked out at each scrape.

Their labels come from the calibration and the audit record, and never from a request.
"""

import logging
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from decision.analysis.drift import find_drift
from decision.core.calibration import Calibration
from decision.monitor.audit import audits_of
from decision.monitor.periods import doubtful_share
from decision.monitor.record import read_record
from decision.monitor.returns import take_outcomes
from decision.monitor.rows import latest_rows, profiles_of
from decision.serve.log import DecisionLog
from decision.support.errors import DecisionError

logger = logging.getLogger(__name__)

_DRIFT = {
    "alarm": "1 while the latest decisions have drifted from the calibration's rows.",
    "rows": "Distinct rows among the latest decisions.",
    "unfamiliar_ratio": "The share of those that are unfamiliar.",
    "doubtful_ratio": "The share that are unfamiliar, or as unsure as the calibration's lowest fifth.",
}
_AUDIT = {
    "alarm": "1 once the audit has shown more errors than were certified.",
    "undecided": "1 while only rows without a label keep that alarm off.",
    "labelled": "Drawn rows with a label.",
    "wrong": "Those of them that were answered wrongly.",
    "waiting": "Drawn rows without a label.",
}


class LogWatch(Collector):
    def __init__(self, log: DecisionLog) -> None:
        self._log = log
        self._fault = ""

    def collect(self) -> Iterator[Metric]:
        log = self._log
        yield GaugeMetricFamily("decision_log_failing", "1 while the log cannot be written.", log.is_failing)
        yield CounterMetricFamily("decision_log_lost", "Answered requests that the log could not keep.", log.lost)
        if not (log.calibration and log.stamp):
            return
        failed = False
        for measure in (self._drift, self._audit):
            try:
                yield from measure(log.calibration, log.stamp)
            except DecisionError as error:
                failed = True
                if str(error) != self._fault:
                    self._fault = str(error)
                    logger.warning("some metrics are left out. %s", error)
        yield GaugeMetricFamily("decision_monitor_failing", "1 if the log or audit record cannot be read.", failed)

    def _drift(self, calibration: Calibration, stamp: str) -> list[GaugeMetricFamily]:
        reference, gauges = calibration.drift_reference, _gauges("drift", _DRIFT, ["question"])
        rows = latest_rows(self._log.settings.path, stamp) if reference else []
        for each in find_drift(reference, profiles_of(rows, reference)):
            now = each.now
            values = bool(each.shifts), now.rows, now.unfamiliar / now.rows, doubtful_share(now, each.before)
            for gauge, value in zip(gauges, values, strict=True):
                gauge.add_metric([each.before.name], value)
        return gauges

    def _audit(self, calibration: Calibration, stamp: str) -> list[GaugeMetricFamily]:
        settings, gauges = self._log.settings, _gauges("audit", _AUDIT, ["question", "option", "max_error"])
        if settings.audit_record:
            record = read_record(settings.audit_record)
            take_outcomes(record, settings.path, stamp)
            for audit in audits_of(record, calibration):
                labels = [audit.question, audit.option or "", f"{audit.max_error:g}" if audit.max_error else ""]
                for gauge, name in zip(gauges, _AUDIT, strict=True):
                    gauge.add_metric(labels, getattr(audit, name))
        return gauges


def _gauges(kind: str, texts: dict[str, str], labels: list[str]) -> list[GaugeMetricFamily]:
    return [GaugeMetricFamily(f"decision_{kind}_{name}", text, labels=labels) for name, text in texts.items()]
