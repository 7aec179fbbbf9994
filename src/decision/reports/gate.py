"""The report of ``decision gate``: a document, JSON and JUnit XML."""

from typing import Any
from xml.etree import ElementTree

from decision.analysis.gates.rules import KINDS
from decision.analysis.gates.verdicts import GateResult, Status, Verdict
from decision.reports.numbers import UNDEFINED, decimal, percent
from decision.reports.render import SIGNATURE, Cell, Document, Finding, Part, Table, Tone
from decision.reports.render.text import excerpt, printable
from decision.runs.run import RunInfo

_TONES: dict[Status, Tone] = {"passed": "good", "failed": "bad", "inconclusive": "warn"}
_MOST_SENTENCES = 20


def gate_json(result: GateResult) -> dict[str, Any]:
    rules = [
        {
            "rule": each.rule.kind,
            "option": each.rule.option,
            "slice": each.slice,
            "limit": each.rule.limit,
            "value": each.measure.value,
            "interval": each.measure.interval,
            "n": each.measure.n,
            "status": each.status,
            "reason": each.reason,
        }
        for each in result.verdicts
    ]
    return {
        "format": 1,
        "status": result.status,
        "reason": result.unfit,
        "confidence_level": result.confidence_level,
        "rules": rules,
        "warnings": result.warnings,
        "differences": [str(difference) for difference in result.differences],
    }


def gate_document(result: GateResult, info: RunInfo) -> Document:
    unmet = sorted((each for each in result.verdicts if each.status != "passed"), key=lambda each: each.status)
    parts: list[Part] = [
        *([Finding(result.unfit, "bad")] if result.unfit else []),
        *(Finding(_sentence(each), _TONES[each.status]) for each in unmet[:_MOST_SENTENCES]),
        *(Finding(warning, "warn") for warning in result.warnings),
        *(Finding(f"Since the baseline, {difference}.") for difference in result.differences),
        *([_table(result)] if result.verdicts else []),
    ]
    return Document(f"Gate {result.status}", f"{info.provenance.model} on {info.data.name}", parts)


def gate_junit(result: GateResult) -> str:
    """A test case a rule. An inconclusive one is an error and not a skip, which a viewer would show as green."""
    suite = ElementTree.Element("testsuite", name="decision gate")

    def add(name: str, outcome: str | None, message: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="decision.gate", name=_xml_text(name))
        if outcome:
            ElementTree.SubElement(case, outcome, message=_xml_text(message))
        ElementTree.SubElement(case, "system-out").text = _xml_text(message)

    if result.unfit:
        add("complete run", "failure", result.unfit)
    for each in result.verdicts:
        outcome = {"failed": "failure", "inconclusive": "error"}.get(each.status)
        add(f"{each.rule.title}{f' [{each.slice}]' if each.slice else ''}", outcome, _sentence(each))
    for attribute, path in {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}.items():
        suite.set(attribute, str(len(suite.findall(path))))
    if result.warnings:
        ElementTree.SubElement(suite, "system-err").text = "\n".join(result.warnings)
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {SIGNATURE} -->\n{body}\n'


def _xml_text(text: str) -> str:
    return printable(text).translate({0xFFFE: "\ufffd", 0xFFFF: "\ufffd"})  # XML has no way to write these two.


def _shown(verdict: Verdict, value: float | None) -> str:
    if value is None:
        return UNDEFINED
    match KINDS[verdict.rule.kind].unit:
        case "share":
            return f"{100 * value:z.2f} points" if verdict.rule.kind == "max_accuracy_drop" else percent(value, 2)
        case "ms":
            return f"{value:,.1f} ms"
        case "ratio":
            return f"{value:.2f}×"
    return decimal(value, 4)


def _limit(verdict: Verdict) -> str:
    return f"at {'least' if verdict.rule.is_floor else 'most'} {_shown(verdict, verdict.rule.limit)}"


def _sentence(verdict: Verdict) -> str:
    subject = KINDS[verdict.rule.kind].subject
    subject += f" of {excerpt(verdict.rule.option, 80)}" if verdict.rule.option else ""
    subject += f" on {excerpt(verdict.slice, 80)}" if verdict.slice else ""
    if verdict.status == "inconclusive":
        return f"Whether the {subject} is {_limit(verdict)} is undecided: {verdict.reason}."
    return f"The {subject} is {_shown(verdict, verdict.measure.value)}, and must be {_limit(verdict)}."


def _table(result: GateResult) -> Table:
    def interval(verdict: Verdict) -> str:
        ends = [_shown(verdict, end) for end in verdict.measure.interval or ()]
        return f"{ends[0].removesuffix(' points')} to {ends[1]}" if ends else UNDEFINED

    verdicts, level = result.verdicts, result.confidence_level
    columns: dict[str, list[str | Cell]] = {
        "Result": [Cell(each.status, _TONES[each.status]) for each in verdicts],
        "Rule": [excerpt(each.rule.title, 80) for each in verdicts],
        "Slice": [excerpt(each.slice or "", 80) for each in verdicts],
        "Value": [_shown(each, each.measure.value) for each in verdicts],
        "Limit": [_shown(each, each.rule.limit) for each in verdicts],
        f"{100 * (level or 0.95):g}% interval": [interval(each) for each in verdicts if level],
        "Decisions": [UNDEFINED if each.measure.n is None else f"{each.measure.n:,}" for each in verdicts],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    caption = (
        "A rule passes when its whole interval is within the limit." if level else "Rules judge the observed value."
    )
    sides = "".join("l" if name in ("Result", "Rule", "Slice") else "r" for name in columns)
    return Table(list(columns), list(zip(*columns.values(), strict=True)), sides, caption)
