"""A labelling at work: take in what the person has done, learn, and hand out the next rows or the finished sheet.

The ledger is saved before any file that depends on it, so a kill at any moment loses no label and repeats no draw.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from decision.datasets.dataset import refusal
from decision.datasets.in_memory import InMemory
from decision.datasets.options import DataOptions
from decision.datasets.recipe import StoredRecipe
from decision.label import turns
from decision.label.answers import UNLABELLED
from decision.label.finished import finished_name, put_aside, write_finished
from decision.label.handouts import handout_name, write_handout
from decision.label.ledger import Ask, Ledger, Round, read_ledger, write_ledger
from decision.label.models import Models
from decision.label.returns import Returns
from decision.label.rounds import Planner
from decision.label.settings import LabelSettings, fit_to_sheet, require_usable
from decision.label.sheet import Sheet, read_sheet
from decision.label.standing import Standing
from decision.label.status import Status, question_status, rows_unanswered
from decision.label.teacher import Teacher
from decision.runs.folder import REPORT_FILES
from decision.support.progress import Progress
from decision.support.storage import claimed
from decision.support.values import digest

logger = logging.getLogger(__name__)

_FEWEST_DOUBTS, _MOST_DOUBTS = 5, 100  # In a file for a second look.


@contextmanager
def open_labelling(
    source: Path | InMemory, out: Path, data: DataOptions, settings: LabelSettings, progress: Progress
) -> Iterator["Labelling"]:
    """With every label from the person's files taken in and saved."""
    with claimed(out):
        ledger = read_ledger(out)
        require_usable(out, source, is_new=ledger is None)
        if ledger and ledger.state_recipe:
            data = replace(data, recipe=StoredRecipe(ledger.state_recipe, str(out), "refuse"))
        sheet = read_sheet(source, data, settings.seed_for(ledger))
        ledger = fit_to_sheet(ledger, sheet, settings, out)
        labelling = Labelling(out, sheet, ledger, settings, progress)
        labelling.take_in()
        yield labelling


class Labelling:
    def __init__(self, out: Path, sheet: Sheet, ledger: Ledger, settings: LabelSettings, progress: Progress) -> None:
        self.out, self.sheet, self.ledger = out, sheet, ledger
        self.models = Models(out, sheet, ledger, settings.model, progress)
        self._teacher, self._progress = settings.teacher, progress
        self._orders: dict[str, list[str]] = {}

    def save(self) -> None:
        write_ledger(self.out, self.ledger)

    def planner(self, pace: float = 1.0) -> Planner:
        return Planner(self.sheet.texts, self.models.features(), self.ledger, pace)

    def take_in(self) -> None:
        returns = Returns(self.out, self.sheet, self.ledger)
        returns.read_all()
        self._orders = returns.orders
        if self.ledger.rounds:
            self.save()
        if returns.taken:
            corrections = f", of which {returns.corrected:,} correct earlier ones" * bool(returns.corrected)
            logger.info("Saved %s new label%s%s.", f"{returns.taken:,}", "s" * (returns.taken > 1), corrections)
        if returns.faults:
            raise refusal(str(self.out), returns.faults)

    def by_files(self) -> Status:
        """One turn of the loop."""
        now = self.planner().standing()
        while asked := self.ledger.open_round:
            turns.close_if_answered(self.out, asked, now, self._order_of(asked))
            if not asked.closed:
                if self._is_out(asked):
                    logger.info("%s has no new label yet.", self.out / str(asked.file))
                break
        else:
            asked, now = self.advance()
        if asked is None:
            return self.finish(now)
        self.withdraw_results()
        if not self._is_out(asked):
            self._hand_out(asked, now)
        self.save()
        status = replace(self.status(now, asked), to_label=self.out / str(asked.file))
        if not asked.second_look:
            return status
        return replace(status, second_look=self.out / self._name(asked, "second-look"), doubtful=len(asked.second_look))

    def advance(self, pace: float = 1.0) -> tuple[Round | None, Standing]:
        """The person's next round, or None if the sheet is finished. And how things stand with it."""
        self._let_teach()
        planner = self.planner(pace)
        asked, now = planner.next_round(planner.standing())
        if asked:
            self.add(asked)
            self.models.prepare([self.sheet.texts.index[ask.text] for ask in asked.asks if ask.why == "typical"])
        self.save()
        return asked, now

    def add(self, asked: Round) -> None:
        asked.questions = self.sheet.texts.fingerprint
        self.ledger.rounds.append(asked)

    def _let_teach(self) -> None:
        if not self._teacher:
            return
        with ExitStack() as stack:
            teacher = Teacher(self._teacher, self.sheet, self.ledger, self.save, self._progress, stack)
            while True:
                if not (asked := next((r for r in self.ledger.rounds if r.by_teacher and not r.closed), None)):
                    planner = self.planner()
                    if not (asked := planner.for_teacher(planner.standing())):
                        return
                    self.add(asked)
                teacher.answer(asked)

    def _order_of(self, asked: Round) -> list[str]:
        stem = (asked.file or "").rpartition(".")[0]
        return [text for name, texts in self._orders.items() if stem and name.startswith(stem) for text in texts]

    def _is_out(self, asked: Round) -> bool:
        return asked.file is not None and (self.out / asked.file).exists()

    def _name(self, asked: Round, kind: str) -> str:
        number = next(at for at, each in enumerate(self.ledger.rounds, 1) if each is asked)
        return handout_name(self.sheet, kind, number)

    def _hand_out(self, asked: Round, now: Standing) -> None:
        """A file that is already there was written just before a kill, and may since have been filled in."""
        rows = {ask.text for ask in turns.pending(asked, now)}
        asked.asks = [self._renumbered(ask) if ask.text in rows else ask for ask in asked.asks]
        asked.second_look = self._doubts(asked, now)
        self.save()
        name, wanted = self._name(asked, "round"), [ask for ask in asked.asks if ask.text in rows]
        for each, asks in ((self._name(asked, "second-look"), asked.second_look), (name, wanted)):
            if asks and not (self.out / each).exists():
                write_handout(self.out, each, self.sheet, self.ledger, asks, now.known)
        asked.file, asked.handed = name, len(rows)

    def _renumbered(self, ask: Ask) -> Ask:
        """The sheet may have been sorted since the round was planned."""
        return ask.model_copy(update={"row": int(self.sheet.texts.row[self.sheet.texts.index[ask.text]]) + 1})

    def _doubts(self, asked: Round, now: Standing) -> list[Ask]:
        """Each is offered once. They wait until there are a few, unless teaching has ended."""
        if asked.second_look:
            return [self._renumbered(ask) for ask in asked.second_look if ask.text in now.texts.index]
        offered = {ask.text for each in self.ledger.rounds for ask in each.second_look}
        found = [ask for ask in now.doubts() if ask.text not in offered][:_MOST_DOUBTS]
        return found if len(found) >= _FEWEST_DOUBTS or asked.stage != "teach" else []

    def withdraw_results(self) -> None:
        if self.ledger.finished_from:
            put_aside(self.out, self.ledger)
            for name in REPORT_FILES:
                (self.out / name).unlink(missing_ok=True)

    def finish(self, now: Standing) -> Status:
        write_finished(self.out, self.sheet, now)
        self.save()
        options, ledger, texts = self.models.options, self.ledger, self.sheet.texts
        labels = [[each.words[at] if at != UNLABELLED else None for at in now.known[name].lessons.tolist()]
                  for name, each in texts.questions.items()]  # fmt: skip
        traffic = [ledger.max_error, texts.copies.tolist()] if ledger.new_rows else None
        taught = [(key, *words) for key, *words in zip(texts.keys, *labels, strict=True) if any(words)]
        source = digest([options.name, texts.fingerprint, taught, traffic])
        if ledger.made is None or ledger.made.source != source:
            from decision.label.folder import ModelFolder  # It imports scikit-learn, which no round needs.

            ledger.made = ModelFolder(self.out, self.sheet, now, options, self._progress).make(source)
            self.save()
        finished = self.out / finished_name(self.sheet)
        return replace(self.status(now, None), finished=finished, unanswered=rows_unanswered(now))

    def status(self, now: Standing, asked: Round | None) -> Status:
        ledger, copies = self.ledger, self.sheet.texts.copies
        return Status(
            sheet=self.sheet.like.name,
            out=self.out,
            ledger=ledger,
            stage=asked.stage if asked else "done",
            model=self.models.options.name,
            rows=len(self.sheet.records),
            labelled=int(copies[~now.unlabelled].sum()),
            touched=len(ledger.touched()),
            model_labelled=int(now.by_teacher.sum()),
            estimate=ledger.estimates[-1],
            questions=tuple(question_status(now, name, done=asked is None) for name in now.known),
            asked=len(turns.pending(asked, now)) if asked else 0,
            last_call=bool(asked and asked.last_call),
        )
