"""What ``label`` is asked to do, and holding that against what the folder already has."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from decision.datasets.in_memory import InMemory
from decision.label.answers import UNLABELLED
from decision.label.handouts import HANDOUT_FOLDER
from decision.label.ledger import DEFAULT_MAX_ERROR, Ledger
from decision.label.returns import FINISHED
from decision.label.sheet import Sheet
from decision.label.texts import reserve_share
from decision.loading.adapter_folder import HEADS_FILE, TRAINING_FILE
from decision.loading.calibrations import FILE_NAME as CALIBRATION_FILE
from decision.loading.options import ModelOptions
from decision.runs.folder import REPORT_FILES
from decision.support.errors import InputError, quote
from decision.support.storage import require_room
from decision.train.settings import AUTO, HOLDOUT_FOLDER

logger = logging.getLogger(__name__)

_IN_THE_WAY = (
    HANDOUT_FOLDER,
    HOLDOUT_FOLDER,
    HEADS_FILE,
    TRAINING_FILE,
    CALIBRATION_FILE,
    "config.json",
    *REPORT_FILES,
)


@dataclass(frozen=True)
class LabelSettings:
    """What is None or False stays as an earlier run had it."""

    model: ModelOptions
    teacher: ModelOptions | None = None
    max_error: float | None = None
    new_rows: bool = False
    seed: int | None = None

    def seed_for(self, ledger: Ledger | None) -> int:
        if ledger and self.seed not in (None, ledger.seed):
            cause = f"this labelling began with --seed {ledger.seed}, which decided what never teaches"
            raise InputError(f"--seed is {self.seed}, but {cause}. Leave the flag out, or name another --out.")
        return ledger.seed if ledger else self.seed or 0


def require_usable(out: Path, sheet: Path | InMemory, *, is_new: bool) -> None:
    folder, path = out.resolve(), sheet.resolve() if isinstance(sheet, Path) else None
    if path and (path.parent == folder / HANDOUT_FOLDER or (path.parent == folder and path.stem == FINISHED)):
        raise InputError(f"{sheet} is a file of this labelling, which is read by itself. Name the original sheet.")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out: {out} is a file. Name a folder.")
    there = [*(out / name for name in _IN_THE_WAY if (out / name).exists()), *out.glob(f"{FINISHED}.*")]
    if is_new and there:
        raise InputError(f"--out: {there[0]} would be replaced, and no labelling wrote it. Name a new folder.")
    require_room(out)


def fit_to_sheet(ledger: Ledger | None, sheet: Sheet, settings: LabelSettings, out: Path) -> Ledger:
    """A new ledger, or this one with the settings and the questions as they are now."""
    texts = sheet.texts
    reserve = reserve_share(len(texts), settings.max_error or DEFAULT_MAX_ERROR)
    ledger = ledger or Ledger(seed=settings.seed or 0, reserve=reserve, state_recipe=sheet.recipe)
    asked = {ask.text for each in ledger.rounds for ask in each.asks}
    if asked and asked.isdisjoint(texts.index):
        raise InputError(f"{out} holds the labelling of another sheet: none of its rows is here. Name another --out.")
    ledger.max_error = settings.max_error or ledger.max_error
    ledger.new_rows |= settings.new_rows
    ledger.teacher = settings.teacher.name if settings.teacher else ledger.teacher
    if (model := settings.model.model) not in (None, AUTO) or (model == AUTO and Path(AUTO).is_dir()):
        ledger.model, ledger.trials = model, ledger.trials if model == ledger.model else []
    elif model == AUTO and not ledger.trials:
        ledger.model = None
    for name, answers in texts.questions.items():
        had = ledger.options.setdefault(name, [])
        if (new := [each for each in answers.options if each not in had]) and ledger.standing(name):
            effect = "Rows that were labelled none are asked for again. Correct any others that it fits"
            logger.info("%s has the new option %s. %s.", quote(name), ", ".join(map(quote, new[:5])), effect)
        had += new
    _warn_of_idle_labels(ledger, sheet)
    return ledger


def _warn_of_idle_labels(ledger: Ledger, sheet: Sheet) -> None:
    """They stay in the ledger, and apply again when their text, option or question is back."""
    gone: set[str] = set()
    for name in ledger.options:
        standing, answers = ledger.standing(name), sheet.texts.questions.get(name)
        gone |= standing.keys() - sheet.texts.index.keys()
        if standing and answers is None:
            logger.warning("%s is no longer a question, so its %s labels are not used.", quote(name), len(standing))
        elif answers:
            words = Counter(str(each.value) for each in standing.values())
            if lost := {word: count for word, count in words.items() if answers.place(word) == UNLABELLED}:
                fault = f"{sum(lost.values()):,} labels of {quote(name)}, such as {quote(min(lost))}, are not used"
                remedy = f"If an option was renamed, replace its old name in the files of {HANDOUT_FOLDER}/"
                logger.warning("%s, since they are no longer options. %s.", fault, remedy)
    if gone:
        logger.info("%s labelled texts are no longer in the sheet. Their labels are kept.", f"{len(gone):,}")
