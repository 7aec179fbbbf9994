"""The rows on which an int8 export is compared with its source, and certified again."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from decision.core.requests import Request
from decision.datasets.cases import Case
from decision.evaluate.selection import Selection
from decision.export.readouts import Readouts
from decision.runs.blocks import Decision
from decision.runs.folder import is_run, read_run
from decision.support.errors import InputError

_REMEDY = "Name labelled rows that the model was not trained on with --data, or leave out --int8."


def holdout_of(place: Path) -> Selection:
    """The cases of a trained folder's held-out run."""
    need = "int8 changes answers, so it is measured and certified on held-out rows"
    if not is_run(place):
        raise InputError(f"{need}, and {place.parent} has none. {_REMEDY}")
    run = read_run(place)
    if any(case.state is None and not case.blank for case in run.cases):
        raise InputError(f"{need}, and {place} keeps no text of them. {_REMEDY}")
    by_case: defaultdict[int, list[Decision]] = defaultdict(list)
    for block in run.blocks:
        for decision in block.decisions():
            by_case[decision.case].append(decision)
    cases = []
    for index, decisions in sorted(by_case.items()):
        kept = run.cases[index]
        request = Request(kept.state, {each.name: each.question for each in decisions})
        gold = {each.name: each.gold for each in decisions if each.gold}
        cases.append(Case(kept.id, f"{place}: {kept.id}", request, gold, kept.group, {}, kept.model_labelled))
    return Selection(cases, run.info.data)


def asking_only(selection: Selection, readouts: Readouts) -> Selection:
    """Without the questions that are not exported."""
    known = {each.question.unordered_fingerprint for each in readouts.values()}
    cases = []
    for case in selection.cases:
        if asked := {name: q for name, q in case.request.questions.items() if q.unordered_fingerprint in known}:
            cases.append(replace(case, request=case.request.asking(asked)))
    if not cases:
        raise InputError(f"{selection.source.name} asks none of the exported questions. {_REMEDY}")
    return replace(selection, cases=cases)
