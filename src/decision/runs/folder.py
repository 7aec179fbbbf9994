"""A run on disk. ``docs/evaluation.md`` describes the files."""

import heapq
import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypeVar

import numpy as np
import orjson
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from decision.core.compound.parts import Compound
from decision.core.questions import Question
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.wire_questions import parse_question, parse_whole
from decision.datasets.cases import Gold
from decision.runs.blocks import UNLABELLED, Block, Decision, make_blocks
from decision.runs.likeness import likeness
from decision.runs.rankings import Ranking
from decision.runs.run import Run, RunCase, RunInfo
from decision.support.errors import InputError, located, quote
from decision.support.storage import FORMAT, read_object, read_stored, replacing, write_text

INFO_FILE = "run.json"
PROGRESS_FILE = "progress.sqlite"
REPORT_FILES = ("report.html", "report.md", "report.json")
_QUESTIONS_FILE = "questions.json"
_CASES_FILE = "cases.jsonl"
_DECISIONS_FILE = "decisions.jsonl"
_RANKINGS_FILE = "rankings.jsonl"

_REMEDY = "The run is damaged. Run decision eval again."

Item = TypeVar("Item")


class _Questions(BaseModel):
    format: Literal[1] = 1
    questions: dict[str, dict[str, Any]]  # Wire forms, by fingerprint.
    wholes: dict[str, dict[str, Any]] = {}  # Those of the multi and act questions whose parts these are.


class _CaseLine(TypedDict):
    id: str
    state_hash: str
    group: NotRequired[str]
    slices: NotRequired[dict[str, str]]
    state: NotRequired[Any]
    trained_on: NotRequired[bool]
    likeness: NotRequired[str]
    model_labelled: NotRequired[tuple[str, ...]]
    wholes: NotRequired[dict[str, str]]  # Fingerprints, by name.


class _RoundLine(TypedDict):
    logits: list[FiniteFloat]
    sizes: list[Annotated[int, Field(gt=0)]]
    kept: list[int]


class _ScoresLine(TypedDict):
    logits: list[FiniteFloat]
    rounds: NotRequired[list[_RoundLine]]
    residual: NotRequired[Annotated[float, Field(gt=0, lt=1)]]
    isolated: NotRequired[bool]


class _DecisionLine(TypedDict):
    case: int
    name: str
    question: str
    scores: NotRequired[_ScoresLine]
    error: NotRequired[str]
    gold: NotRequired[str]
    gold_distribution: NotRequired[list[Annotated[float, Field(ge=0, le=1)]]]
    gold_score: NotRequired[FiniteFloat]
    unfamiliar: NotRequired[bool]
    escalated: NotRequired[bool]


def is_run(path: Path) -> bool:
    return (path / INFO_FILE).is_file()


def require_free(folder: Path) -> None:
    """Refuse a place that holds anything but an earlier run."""
    if not folder.exists() or (folder.is_dir() and all(PROGRESS_FILE in path.name for path in folder.iterdir())):
        return
    if not (is_run(folder) and {"format", "status", "provenance"} <= read_object(folder / INFO_FILE).keys()):
        raise InputError(f"{folder}: exists and is not a run, so it was left alone. Name a new or empty folder.")


def start_run(info: RunInfo, folder: Path) -> None:
    """Mark the folder as holding an incomplete run, until ``write_run`` has finished."""
    require_free(folder)
    _write_info(info.model_copy(update={"status": "incomplete"}), folder)
    for name in REPORT_FILES:  # They describe the earlier run.
        (folder / name).unlink(missing_ok=True)


def write_run(run: Run, folder: Path) -> None:
    """Write the run, replacing an earlier one. Whenever this is cut short, the folder reads as incomplete."""
    start_run(run.info, folder)
    questions = {block.question.fingerprint: block.question.to_wire() for block in run.blocks}
    stored: dict[str, object] = {"format": FORMAT, "questions": questions}
    if run.wholes:
        stored["wholes"] = {whole.fingerprint: whole.to_wire() for _, whole, _ in run.wholes}
    write_text(folder / _QUESTIONS_FILE, to_json(stored).decode() + "\n")
    # orjson writes arrays much the fastest, but refuses the long integers that a state may hold.
    _write_lines(folder / _CASES_FILE, (to_json(_case_line(case)) for case in run.cases))
    decisions = heapq.merge(*map(_decision_lines, run.blocks), key=itemgetter("case"))
    _write_lines(folder / _DECISIONS_FILE, (orjson.dumps(line, None, orjson.OPT_SERIALIZE_NUMPY) for line in decisions))
    (folder / _RANKINGS_FILE).unlink(missing_ok=True)
    if run.rankings:
        _write_lines(folder / _RANKINGS_FILE, (to_json(each, exclude_none=True) for each in run.rankings))
    _write_info(run.info, folder)


def read_info(folder: Path) -> RunInfo:
    if not is_run(folder):
        cause = f"is not a run, since it has no {INFO_FILE}" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: {cause}. Name a folder that decision eval wrote.")
    return read_stored(folder / INFO_FILE, RunInfo)


def read_run(folder: Path, *, allow_incomplete: bool = False) -> Run:
    """Open a run. An incomplete one is an error unless allowed; one that never finished then has no decisions."""
    info = read_info(folder)
    run = _read_contents(info, folder) if info.status == "complete" else Run(info, (), ())
    if run.held > info.expected:
        raise InputError(f"{folder}: holds {run.held:,} decisions where {info.expected:,} are expected. {_REMEDY}")
    if not run.complete and not allow_incomplete:
        found = f"it holds {run.held:,} of {info.expected:,} decisions" if run.held else "it did not finish"
        raise InputError(f"{folder}: the run is incomplete: {found}. Run the same decision eval command again.")
    return run


def _write_info(info: RunInfo, folder: Path) -> None:
    write_text(folder / INFO_FILE, json.dumps(info.model_dump(), indent=2) + "\n")


def _write_lines(path: Path, lines: Iterable[bytes]) -> None:
    with replacing(path) as scratch, scratch.open("wb", buffering=1 << 20) as file:
        file.writelines(line + b"\n" for line in lines)


def _case_line(case: RunCase) -> dict[str, object]:
    line: dict[str, object] = {"id": case.id, "state_hash": case.state_hash}
    if case.group is not None:
        line["group"] = case.group
    if case.slices:
        line["slices"] = case.slices
    if case.trained_on:
        line["trained_on"] = True
    if case.model_labelled:
        line["model_labelled"] = case.model_labelled
    if case.wholes:
        line["wholes"] = {name: each.fingerprint for name, each in case.wholes.items()}
    if case.likeness is not None:
        line["likeness"] = case.likeness
    if case.state is not None:
        line["state"] = case.state
    return line


def _decision_lines(block: Block) -> Iterator[dict[str, Any]]:
    """In the order of the cases."""
    fingerprint, option_ids = block.question.fingerprint, block.question.option_ids
    logits, rounds = np.ascontiguousarray(block.scores.logits, np.float64), block.scores.rounds
    shared = replace(block.scores, logits=logits[:0], rounds=()).to_json()  # What every row's scores have alike.
    order = block.case.argsort(kind="stable")
    columns = (
        each[order].tolist() for each in (block.case, block.gold, block.gold_score, block.unfamiliar, block.escalated)
    )
    for row, case, option, score, unfamiliar, escalated in zip(order.tolist(), *columns, strict=True):
        line: dict[str, Any] = {"case": case, "name": block.name, "question": fingerprint}
        if (error := block.errors[row]) is None:
            line["scores"] = block.scores_of(row).to_json() if rounds else {**shared, "logits": logits[row]}
        else:  # Another program's message may hold half a surrogate pair.
            line["error"] = error.encode(errors="backslashreplace").decode()
        if option != UNLABELLED:
            line["gold"] = option_ids[option]
            if block.soft is not None and not math.isnan(block.soft[row, 0]):
                line["gold_distribution"] = block.soft[row].tolist()
            if not math.isnan(score):
                line["gold_score"] = score
        if unfamiliar:
            line["unfamiliar"] = True
        if escalated:
            line["escalated"] = True
        yield line


def _read_contents(info: RunInfo, folder: Path) -> Run:
    for name in (_QUESTIONS_FILE, _CASES_FILE, _DECISIONS_FILE):
        if not (folder / name).is_file():
            raise InputError(f"{folder / name}: missing. {_REMEDY}")
    stored = read_stored(folder / _QUESTIONS_FILE, _Questions)
    with located(str(folder / _QUESTIONS_FILE)):
        questions = {fingerprint: parse_question(wire) for fingerprint, wire in stored.questions.items()}
        wholes = {key: each for key, wire in stored.wholes.items() if isinstance(each := parse_whole(wire), Compound)}
        if any(question.fingerprint != key for key, question in (questions | wholes).items()):
            raise InputError(f"a question does not match its fingerprint. {_REMEDY}")
    cases = tuple(_read_lines(folder / _CASES_FILE, _CaseLine, lambda line: _case(line, wholes)))
    cases = tuple(map(_with_likeness, cases)) if info.format == 1 else cases
    seen: set[tuple[int, str]] = set()

    def place(index: int, name: str) -> None:
        if not 0 <= index < len(cases):
            raise InputError(f"{_CASES_FILE} has no case {index}.")
        if (index, name) in seen:
            raise InputError("repeats an earlier decision.")
        seen.add((index, name))

    def ranking(line: Ranking) -> Ranking:
        place(line.case, line.name)
        return line

    def decision(line: _DecisionLine) -> Decision:
        if line["question"] not in questions:
            raise InputError(f"{_QUESTIONS_FILE} has no question {quote(line['question'])}.")
        place(line["case"], line["name"])
        question = questions[line["question"]]
        result, gold = _result(line, question), _gold(line, question)
        marks = line.get("unfamiliar", False), line.get("escalated", False)
        return Decision(line["case"], line["name"], question, result, gold, *marks)

    blocks, path = make_blocks(_read_lines(folder / _DECISIONS_FILE, _DecisionLine, decision)), folder / _RANKINGS_FILE
    return Run(info, cases, blocks, tuple(_read_lines(path, Ranking, ranking)) if path.is_file() else ())


def _case(line: dict[str, Any], wholes: dict[str, Compound]) -> RunCase:
    if "wholes" in line:
        if unknown := set(line["wholes"].values()) - wholes.keys():
            raise InputError(f"{_QUESTIONS_FILE} has no question {quote(min(unknown))}.")
        line["wholes"] = {name: wholes[key] for name, key in line["wholes"].items()}
    return RunCase(**line)


def _with_likeness(case: RunCase) -> RunCase:
    """Format 1 stored none, but it follows from a text that was kept and came without images."""
    request = Request(case.state, {})
    return replace(case, likeness=likeness(request)) if request.state_hash == case.state_hash else case


def _read_lines(path: Path, schema: type, convert: Callable[[Any], Item]) -> Iterator[Item]:
    validate = TypeAdapter[Any](schema).validator.validate_json
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                yield convert(validate(line))
            except ValidationError as error:
                fault = error.errors()[0]
                raise InputError(f"{fault['msg']}. {_REMEDY}", fault["loc"]).at(f"{path}:{number}") from None
            except InputError as error:
                raise InputError(f"{path}:{number}: {error} {_REMEDY}") from None


def _result(line: _DecisionLine, question: Question) -> Scores | str:
    if "error" in line:
        return line["error"]
    if "scores" not in line:
        raise InputError("has neither scores nor an error.")
    scores, entrants = line["scores"], len(question.options)
    fits = not scores.get("rounds") or "residual" in scores
    for each in scores.get("rounds", ()):
        kept = each["kept"]
        fits &= len(each["logits"]) == sum(each["sizes"]) == entrants
        fits &= 0 < len({index for index in kept if 0 <= index < entrants}) == len(kept) < entrants
        entrants = len(kept)
    if not fits or len(scores["logits"]) != entrants:
        raise InputError(f"the scores do not fit a question with {len(question.options)} options.")
    return Scores.from_json(scores)


def _gold(line: _DecisionLine, question: Question) -> Gold | None:
    if "gold" not in line:
        return None
    distribution = line.get("gold_distribution")
    if line["gold"] not in question.option_ids or (distribution and len(distribution) != len(question.options)):
        raise InputError(f"the label {quote(line['gold'])} does not fit its question.")
    option = question.option_ids.index(line["gold"])
    return Gold(option, tuple(distribution) if distribution else None, line.get("gold_score"))
