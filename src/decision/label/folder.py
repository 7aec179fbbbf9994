"""The model that the folder holds once the sheet is finished, and its certificate for new rows.

It is trained on every label outside the reserve. The reserve's sample is random and was never taught, so it alone can
speak for new rows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from decision.calibrate.fitting import DEFAULT_MAX_ERRORS, calibrate_run
from decision.core.answers import Response
from decision.core.calibration import Calibration, Threshold, write_calibration
from decision.core.compound.parts import parts_of
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.questions import Question
from decision.datasets.cases import Case, Gold
from decision.evaluate.job import evaluate_cases
from decision.label.answers import UNLABELLED, Answers
from decision.label.ledger import Made
from decision.label.sheet import Sheet
from decision.label.standing import Standing
from decision.loading.adapter_folder import Description, open_adapter, write_heads
from decision.loading.adapters import adapted_scorer
from decision.loading.calibrations import FILE_NAME as CALIBRATION_FILE
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.loading.plan import ModelPlan
from decision.loading.trained import base_record
from decision.runs.run import Run, Source
from decision.scorers.heads import Head, StateReader
from decision.support.errors import DecisionError
from decision.support.progress import Progress
from decision.support.storage import sha256_of
from decision.train.heads import TaskStates, knowing_none, read_tasks
from decision.train.labelled import FEWEST_ROWS, LabelledCases, tasks_of
from decision.train.linear import SENTENCE_STRENGTH, choose_strength, fit_head
from decision.train.place import drop_old_results

_SHEET_ONLY = (
    "this model was audited on its own sheet, which says nothing certain of other rows, so it automates none. "
    "Run the same decision label command with --new-rows, or decision calibrate on other labelled rows."
)


@dataclass(frozen=True)
class ModelFolder:
    out: Path
    sheet: Sheet
    now: Standing
    options: ModelOptions
    progress: Progress

    def make(self, source: str) -> Made:
        """``source`` is the hash to record."""
        now, texts = self.now, self.sheet.texts
        teachable = now.features.readable & ~now.reserved
        lessons = {name: np.where(teachable, each.lessons, UNLABELLED) for name, each in now.known.items()}
        asked = {
            name: each
            for name, each in texts.questions.items()
            if sum(label != UNLABELLED and bool(each.gold(label)) for label in lessons[name].tolist()) >= FEWEST_ROWS
        }
        if not asked:
            return Made(source=source)
        questions = parts_of({name: each.asked for name, each in asked.items()})
        taught = np.flatnonzero(np.any([lessons[name] != UNLABELLED for name in asked], axis=0)).tolist()
        cases = [
            self._case(text, questions, {each: each.gold(lessons[name][text]) for name, each in asked.items()
                                         if lessons[name][text] != UNLABELLED})
            for text in taught
        ]  # fmt: skip
        rows = LabelledCases(cases, now.ledger.seed, self.sheet.recipe)
        engine = local.plan_in_torch(self.options, "training")
        with ModelPlan(engine.options, engine, None, (engine.options,)).load() as decider:
            with self.progress("Training the folder's model") as report:
                reader = StateReader.of(decider.scorer)
                read = read_tasks(reader, tasks_of(rows), report)
                heads = [
                    (each.task.name, each.task.question, knowing_none(_head(each), each.task, reader, rows))
                    for each in read
                ]
            self._clear()
            base = base_record(engine.options, engine.checkpoint.commit, self.out)
            write_heads(
                self.out, heads, Description(decider.scorer.provenance, base, questions), rows.as_training_rows()
            )
            trained = Decider(adapted_scorer(decider.scorer, open_adapter(str(self.out)), engine.checkpoint))
            if now.ledger.new_rows and now.sample.any():
                calibration, automates = self._certified(self._judged(trained, asked, questions), asked)
            else:
                calibration, automates = self._uncertified(trained.scorer.provenance, questions), {}
        write_calibration(self.out / CALIBRATION_FILE, calibration)
        sample, content = int(now.sample.sum()) * bool(automates), sha256_of(self.out / CALIBRATION_FILE)
        return Made(source=source, rows=len(cases), sample=sample, automates=automates, calibration=content)

    def _case(self, text: int, questions: Mapping[str, Question], golds: Mapping[Answers, Gold | None]) -> Case:
        case = self.sheet.case(text)
        parts = {name: part for each, gold in golds.items() if gold for name, part in each.labels.by_part(gold).items()}
        none = tuple(each.name for each, gold in golds.items() if gold is None)
        return replace(case, request=case.request.asking(questions), gold=parts, slices={}, fits_none=none)

    def _clear(self) -> None:
        """A calibration that the user has made since is moved, with a warning."""
        path, made = self.out / CALIBRATION_FILE, self.now.ledger.made
        if made and path.is_file() and sha256_of(path) == made.calibration:
            path.unlink()
        drop_old_results(self.out, "head")

    @property
    def _levels(self) -> list[float]:
        return sorted({*DEFAULT_MAX_ERRORS, self.now.ledger.max_error})

    def _uncertified(self, provenance: Provenance, questions: Mapping[str, Question]) -> Calibration:
        asked = tuple(each.fingerprint for each in questions.values())
        thresholds = tuple(Threshold(max_error=each, questions=asked, min_probability=None) for each in self._levels)
        return Calibration(
            provenance=provenance,
            state_recipe=self.sheet.recipe,
            temperatures={},
            thresholds=thresholds,
            why_uncertified=_SHEET_ONLY,
        )

    def _certified(self, run: Run, asked: Mapping[str, Answers]) -> tuple[Calibration, dict[str, float | None]]:
        result, level = calibrate_run(run, self._levels), self.now.ledger.max_error
        shares = {
            fingerprint: each.automated
            for each in result.certificates
            if each.max_error == level and each.min_probability is not None and not each.pooled
            for fingerprint in each.questions
        }
        return result.calibration, {name: shares.get(each.asked.fingerprint) for name, each in asked.items()}

    def _judged(self, trained: Decider, asked: Mapping[str, Answers], questions: Mapping[str, Question]) -> Run:
        """The sample's rows as they occur. One that fits no option, or that has no label, counts as answered wrongly.

        Frequent texts are never in the reserve. Those that the model gets wrong all the same are added, as often as a
        sample of this size would have them.
        """
        now, texts = self.now, self.sheet.texts
        chosen = np.flatnonzero((now.sample | texts.frequent) & now.features.readable).tolist()
        responses = trained.answer([self.sheet.case(text).request.asking(questions) for text in chosen])
        cases, added = list[Case](), set[int]()
        for text, response in zip(chosen, responses, strict=True):
            if isinstance(response, DecisionError):
                continue
            golds = {each: self._gold(each, text, response) for each in asked.values()}
            copies = int(texts.copies[text])
            if texts.frequent[text]:
                answers = {each: each.labels.option_of(response.answers[name]) for name, each in asked.items()}
                golds = {each: gold for each, gold in golds.items() if gold.option != answers[each]}
                copies = math.ceil(copies * now.sample.mean()) * bool(golds)
                added |= set(range(len(cases), len(cases) + copies))
            case = self._case(text, questions, golds)
            cases += [replace(case, id=f"{text}-{copy}") for copy in range(copies)]
        source = Source(name=self.sheet.like.name, state_recipe=self.sheet.recipe)
        with self.progress("Judging it on the reserve") as report:
            run = evaluate_cases(trained, cases, source, keep_text=False, report=report)
        counted = (replace(case, trained_on=False) if at in added else case for at, case in enumerate(run.cases))
        return replace(run, cases=tuple(counted))

    def _gold(self, answers: Answers, text: int, response: Response) -> Gold:
        label = int(self.now.known[answers.name].labels[text])
        return (label != UNLABELLED and answers.gold(label)) or answers.other_than(response.answers[answers.name])


def _head(read: TaskStates) -> Head:
    strength = SENTENCE_STRENGTH if read.sentences else choose_strength(*read.data)[0]
    return fit_head(*read.data, read.layer, strength, sentences=read.sentences)
