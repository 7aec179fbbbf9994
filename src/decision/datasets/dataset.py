"""A whole data set, validated and in memory."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

from decision.core.compound.multi import Multi
from decision.core.compound.parts import wholes_of
from decision.core.compound.rank import refuse_ranks
from decision.core.requests import Request
from decision.core.state_recipe import StateRecipe
from decision.datasets import shapes
from decision.datasets.cases import BadRow, Case, Gold
from decision.datasets.compound_labels import TagLabels
from decision.datasets.in_memory import InMemory
from decision.datasets.options import DataOptions, Origin
from decision.datasets.sources import Source
from decision.datasets.suites import is_partial, jevbench_tier
from decision.support.errors import InputError, quote
from decision.support.memory import collector_paused

logger = logging.getLogger(__name__)

_FAULTS_SHOWN = 10
FAULTS_COUNTED = 1000
_LABELLINGS_KEPT = 10_000
_GAPS_TO_PANDAS = {"None", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan"}


@dataclass(frozen=True)
class Dataset:
    name: str  # A file's name without its folder, or a suite's.
    suite: str | None  # "jevbench" or "typed-decisions", also when a local file has the suite's rows.
    partial: bool  # Whether some of the suite is missing.
    cases: list[Case]  # Unlabelled ones too.
    content_hash: str  # Of the states, images, questions, labels and groups. Ids, order and file format do not count.
    skipped: int  # Rows that the data set itself marks as excluded.
    origin: Origin | None = None
    why_unlabelled: str | None = None  # With the remedy, where it has a column for labels and none in it.
    state_recipe: StateRecipe | None = None  # None where its states differ in shape.

    def refuse_ranks(self, command: str) -> None:
        for questions in {id(case.request.questions): case.request.questions for case in self.cases}.values():
            refuse_ranks(questions, command)


@collector_paused()
def read_dataset(source: str | InMemory, options: DataOptions) -> Dataset:
    """Read a path, ``-``, a suite's name or ``hf:OWNER/NAME``. One error lists the first faults."""
    found = Source(source, options)
    cases: list[Case] = []
    suites: set[str | None] = set()
    faults: list[InputError] = []
    places: dict[str, str] = {}
    skipped = 0
    for entry in chain.from_iterable(reader.in_bulk() for reader in found.readers()):
        case, row = entry.case, entry.record.fields
        if shapes.is_excluded(row):
            skipped += 1
        elif isinstance(case, BadRow):
            faults.append(case.error)
        elif case.id in places:
            remedy = "Give each row its own, or name another column with --id-column."
            faults.append(InputError(f"{case.place}: the id {quote(case.id)} is also at {places[case.id]}. {remedy}"))
        else:
            places[case.id] = case.place
            suites.add(suite := shapes.suite_of(row))
            if suite == shapes.JEVBENCH and (tier := jevbench_tier(case)):
                case = replace(case, slices={**case.slices, "tier": tier})
            cases.append(case)
        if len(faults) == FAULTS_COUNTED:
            break
    if faults:
        raise refusal(found.name, faults)
    if not cases:
        raise InputError(f"{found.name}: every row is marked as excluded.")
    if blank := [case.place for case in cases if case.gold and case.request.blank]:
        logger.warning("%s: the row has a label but a blank state (%d in all).", blank[0], len(blank))
    _point_out_blank_tags(found.name, cases)
    if found.in_memory:
        _point_out_lost_options(found.name, cases)
    suite = suites.pop() if len(suites) == 1 else None
    partial = is_partial(suite, found.name, len(cases) + skipped)
    why = None if any(case.gold for case in cases) else found.why_unlabelled()
    origin = Origin.of(source if isinstance(source, str) else None, options)
    recipe = StateRecipe.of((c.request.state for c in cases), found.state_columns)
    return Dataset(found.name, suite, partial, cases, _content_hash(cases), skipped, origin, why, recipe)


def _point_out_blank_tags(source: str, cases: list[Case]) -> None:
    """Where no row says that it has no tags, the blank ones may mean that."""
    for name, multi in wholes_of(cases[0].request.questions).items():
        if isinstance(multi, Multi):
            labels = TagLabels(name, multi)
            golds = [labels.of_parts(case.gold) for case in cases if labels.part_names[0] in case.request.questions]
            if 0 < (blank := golds.count(None)) < len(golds) and Gold(0) not in golds:
                found = f"{quote(name)} is blank in {blank:,} of {len(golds):,} rows, which count as not labelled"
                remedy = f"Where no tag applies, write {labels.nothing}, or 0 in each tag's column."
                logger.warning("%s: %s. %s", source, found, remedy)


def _point_out_lost_options(source: str, cases: list[Case]) -> None:
    """pandas reads some words in a file as gaps, after which the rows with that label would be left out."""
    for name, question in cases[0].request.questions.items():
        words = [each.description if question.type == "score" else each.id for each in question.options]
        if suspects := [at for at, word in enumerate(words) if word in _GAPS_TO_PANDAS]:
            given = {case.gold[name].option if name in case.gold else None for case in cases}
            if None in given and len(given) > 1 and (lost := [words[at] for at in suspects if at not in given]):
                found = f"{quote(name)} has blank labels, and none that is {quote(lost[0])}"
                remedy = "pandas reads that word as a gap, unless it is given keep_default_na=False."
                logger.warning("%s: %s. %s", source, found, remedy)


def refusal(name: str, faults: list[InputError]) -> InputError:
    if len(faults) == 1:
        return faults[0]
    count = f"{len(faults):,}{' or more' if len(faults) == FAULTS_COUNTED else ''}"
    first = f". The first {_FAULTS_SHOWN}" if len(faults) > _FAULTS_SHOWN else ""
    lines = "".join(f"\n  {fault}" for fault in faults[:_FAULTS_SHOWN])
    return InputError(f"{name} has {count} bad rows{first}:{lines}")


def _content_hash(cases: Iterable[Case]) -> str:
    """Of each case's JSON array of its evidence, the hash of its questions, its labels and its group."""
    total, encode = 0, json.JSONEncoder().encode
    # Rows share their questions and their hard labels, so each combination is written once.
    asked: dict[int, str] = {}
    middles: dict[tuple[object, ...], str] = {}
    for case in cases:
        questions = case.request.questions
        if (middle := middles.get(key := (id(questions), *case.gold, *map(id, case.gold.values())))) is None:
            if id(questions) not in asked:
                asked[id(questions)] = Request(None, questions).content_hash()
            gold = sorted((name, each.option, each.distribution, each.score) for name, each in case.gold.items())
            middle = encode([asked[id(questions)], gold])[1:-1]
            if len(middles) < _LABELLINGS_KEPT:
                middles[key] = middle
        group = "null" if case.group is None else encode(case.group)
        content = f"[{encode(case.request.evidence)}, {middle}, {group}]"
        total += int.from_bytes(hashlib.sha256(content.encode()).digest()[:16])  # A sum ignores order.
    return f"{total % (1 << 128):032x}"
