"""An exported folder on disk. ``docs/encoders.md`` describes the files."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from decision.core.automation import UNCERTIFIED
from decision.core.calibration import Calibration, Guarantees, Temperature
from decision.core.provenance import Provenance
from decision.core.questions import Question
from decision.core.state_recipe import StateRecipe
from decision.core.wire_questions import parse_question
from decision.loading.adapter_folder import Wire
from decision.loading.checkpoints.files import refuse_pointer
from decision.loading.options import EXPORT_FILE
from decision.support.cache import file_hash
from decision.support.errors import InputError, quote
from decision.support.storage import read_stored

GRAPH_FILE, WEIGHTS_FILE, TOKENIZER_FILE = "model.onnx", "model.onnx.data", "tokenizer.json"

NO_LEVEL = "none"  # In place of an error level: the option thresholds by themselves.

_REMEDY = "Copy the whole folder again, or export again."


class TextReading(BaseModel, frozen=True):
    """How a text becomes windows of tokens."""

    prompt: str  # Leads the text.
    prompt_tokens: int = Field(ge=0)  # Its tokens, which lead every window.
    lower_case: bool
    start: list[int]  # The special tokens around each window.
    end: list[int]
    window: int = Field(ge=4)  # With all of those.


class ExportedQuestion(BaseModel, frozen=True):
    question: Wire
    fingerprint: str
    options: tuple[str, ...]  # In the order of the graph's columns.
    has_head: bool
    temperature: Temperature  # That of the graph's probabilities.
    min_probability: dict[str, float | None]  # By error level, such as "0.05". None where nothing is certified.
    # Only with option thresholds, where it replaces the above: by error level or NO_LEVEL, and then by the answer.
    by_answer: dict[str, dict[str, float | None]] = {}
    suspected_from: dict[str, float] = {}  # By option. From this probability of it up, no other is automated.
    set_probability: dict[str, float | None] = {}  # By coverage: the least of an option in the answer set.

    @classmethod
    def of(cls, question: Question, calibration: Calibration | None, *, has_head: bool) -> Self:
        certified = calibration or Guarantees()
        levels = {f"{level:g}": level for level in sorted(each.max_error for each in certified.thresholds)}
        rules = {name: certified.automation(level) for name, level in {NO_LEVEL: None, **levels}.items()}
        floors = certified.set_floors().get(question.fingerprint, {})

        def least(level: str, option: str | None = None) -> float | None:
            return None if (found := rules[level].threshold(question, option)) == UNCERTIFIED else found

        limited = rules if question.fingerprint in rules[NO_LEVEL].by_option else {}
        return cls(
            question=question.to_wire(),
            fingerprint=question.fingerprint,
            options=question.option_ids,
            has_head=has_head,
            temperature=calibration.in_force.of(question) if calibration else 1.0,
            min_probability={level: least(level) for level in levels},
            by_answer={level: {option: least(level, option) for option in question.option_ids} for level in limited},
            suspected_from=rules[NO_LEVEL].ceilings(question),
            set_probability={f"{coverage:g}": floors.get(coverage) for coverage in certified.coverages},
        )


class Export(BaseModel, frozen=True):
    """The contents of ``export.json``."""

    format: Literal[1] = 1
    provenance: Provenance  # That of the source, so that a calibration of either fits both.
    calibrated: bool
    questions: dict[str, ExportedQuestion] = Field(min_length=1)  # By name.
    state_recipe: StateRecipe | None
    text: TextReading
    files: dict[str, str]  # The SHA-256 of the graph, its weights and the tokenizer.
    trained_on: tuple[str, ...]  # Hashes of the training rows, which certify nothing.
    heads_only_rank: bool = False  # They were made without labels.

    @property
    def asked(self) -> dict[str, Question]:
        return {name: parse_question(each.question) for name, each in self.questions.items()}


def read_export(folder: Path) -> Export:
    export = read_stored(folder / EXPORT_FILE, Export)
    for name, question in export.asked.items():
        if question.fingerprint != export.questions[name].fingerprint:
            fault = f"the question {quote(name)} is not the one that the graph answers"
            raise InputError(f"{folder / EXPORT_FILE}: {fault}. {_REMEDY}")
    return export


def content_hashes(folder: Path) -> dict[str, str]:
    paths = [folder / name for name in (GRAPH_FILE, WEIGHTS_FILE, TOKENIZER_FILE)]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: missing. {_REMEDY}")
        refuse_pointer(path)
    return {path.name: file_hash(path) for path in paths}


def require_whole(folder: Path, export: Export) -> None:
    for name, content in content_hashes(folder).items():
        if content != export.files.get(name):
            raise InputError(f"{folder / name} is not the file that {EXPORT_FILE} describes. {_REMEDY}")
