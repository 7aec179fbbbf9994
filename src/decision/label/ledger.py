"""All that a labelling remembers between runs: every label, every round, and the audits. It holds no row's text.

A text is known by a hash of its words, so the sheet may be sorted and edited at any time.
"""

from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

from decision.core.state_recipe import StateRecipe
from decision.support.storage import read_stored, write_text

WORK_FOLDER = "labelling"
LEDGER_FILE = "ledger.json"
DEFAULT_MAX_ERROR = 0.05

Stage: TypeAlias = Literal["teach", "audit", "review", "done"]
# Why a row is asked for. The first three are chosen without the model's opinion of it.
Why: TypeAlias = Literal["typical", "random", "reserve", "uncertain", "again", "doubtful"]

PASSED, GIVEN_UP = 1, 2  # A row that was left blank is asked for again, until the person gives up on it.


class Label(BaseModel, frozen=True):
    text: str
    question: str
    value: str | None  # None takes the earlier label back.
    options: int  # How many of ``Ledger.options`` the question had had by then.
    overrules: str | None = None  # The sheet's own label, where the person saw that and changed it.


class Ask(BaseModel, frozen=True):
    text: str
    row: int  # The data row's number when it was asked, from 1.
    why: Why
    guesses: dict[str, tuple[str, float]] = {}  # By question, of an uncertain row: the model's answer and its margin.


class Round(BaseModel):
    stage: Stage
    asks: list[Ask]
    taught: int  # The texts that the model had learned from.
    by_teacher: bool = False
    last_call: bool = False  # Whether every row of it was left blank before.
    second_look: list[Ask] = []
    questions: str = ""  # A hash of them, as they were then.
    file: str | None = None  # Inside the folder, once it was written.
    handed: int = 0  # The rows in that file.
    closed: bool = False


class Pool(BaseModel):
    """One question's frozen answers. Each list follows ``Audit.texts``."""

    fingerprint: str
    words: list[str]
    answers: list[int]  # Into ``words``.
    left: list[int]  # The first draw that could no longer take the text, or -1 while the model keeps it.


class Audit(BaseModel):
    risk: float  # Its share of the chance that the finished sheet is worse than promised.
    texts: list[str]
    copies: list[int]
    pools: dict[str, Pool]
    draws: list[int] = []  # Into ``texts``.


class Handout(BaseModel):
    """A file that a person may type in."""

    content: str = ""  # Its hash when all of it was last understood.
    written: int = 0  # Its time in nanoseconds as we left it, by which a later save shows.
    cells: dict[str, dict[str, str]] = {}  # By question and text, as last seen. Any other value is a new label.


class Trial(BaseModel, frozen=True):
    """What ``--model auto`` found of one candidate."""

    model: str
    accuracy: float | None = None  # None if it could not be loaded.
    standard_error: float | None = None


class Made(BaseModel, frozen=True):
    """The model in the folder."""

    source: str  # A hash of all that it was made from.
    rows: int = 0  # The texts that it was trained on, or 0 if there is no model.
    sample: int = 0  # The reserve's texts that it was judged on.
    automates: dict[str, float | None] = {}  # By question: its share of new rows, or None if nothing is certified.
    calibration: str = ""  # That file's hash.


class Estimate(BaseModel, frozen=True):
    """Where things stood when a round was planned. Texts, but for ``automated``, which counts rows."""

    labelled: int
    touched: int  # Those of them that were labelled here, and not in the sheet.
    automated: int
    to_come: int


class Ledger(BaseModel):
    format: Literal[1] = 1
    seed: int
    reserve: float = Field(ge=0, le=1)  # The share of the texts that never teach.
    max_error: float = Field(default=DEFAULT_MAX_ERROR, gt=0, lt=1)
    new_rows: bool = False
    state_recipe: StateRecipe | None = None
    model: str | None = None  # None while --model auto has too few labels to choose by.
    trials: list[Trial] = []
    teacher: str | None = None
    options: dict[str, list[str]] = {}  # By question: every option that it has had, in the order of their coming.
    labels: list[Label] = []  # A person's. The last one of a text and question stands.
    teacher_labels: dict[str, dict[str, str]] = {}  # By question and text.
    blanks: dict[str, int] = {}  # By text: PASSED or GIVEN_UP.
    rounds: list[Round] = []
    estimates: list[Estimate] = []
    audit: Audit | None = None
    audits_spent: int = 0  # Earlier ones, which were given up after they had drawn rows.
    handouts: dict[str, Handout] = {}  # By path inside the folder.
    finished_from: str | None = None  # A hash of all that the finished sheet was made from.
    made: Made | None = None

    def add_label(self, text: str, question: str, value: str | None, overrules: str | None = None) -> None:
        options = len(self.options[question])
        self.labels.append(Label(text=text, question=question, value=value, options=options, overrules=overrules))

    def touched(self) -> set[str]:
        """The texts that a person has labelled."""
        return {text for question in self.options for text in self.standing(question)}

    def was_drawn(self, text: str) -> bool:
        return self.audit is not None and any(self.audit.texts[at] == text for at in self.audit.draws)

    def note(self, estimate: Estimate) -> None:
        self.estimates = [*(each for each in self.estimates if each.labelled < estimate.labelled), estimate]

    def standing(self, question: str) -> dict[str, Label]:
        """By text, the last label that a person gave it."""
        latest = {label.text: label for label in self.labels if label.question == question}
        return {text: label for text, label in latest.items() if label.value is not None}

    @property
    def open_round(self) -> Round | None:
        """The first that a person has yet to answer."""
        return next((each for each in self.rounds if not (each.closed or each.by_teacher)), None)

    def drop_audit(self) -> None:
        self.audits_spent += bool(self.audit and self.audit.draws)
        self.audit = None


def ledger_path(folder: Path) -> Path:
    return folder / WORK_FOLDER / LEDGER_FILE


def read_ledger(folder: Path) -> Ledger | None:
    return read_stored(ledger_path(folder), Ledger) if ledger_path(folder).exists() else None


def write_ledger(folder: Path, ledger: Ledger) -> None:
    write_text(ledger_path(folder), ledger.model_dump_json() + "\n")
