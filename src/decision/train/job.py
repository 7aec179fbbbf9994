"""What every method of training is given, and the steps that they share."""

from dataclasses import dataclass
from pathlib import Path

from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.evaluate.job import evaluate_cases
from decision.evaluate.selection import without_text_columns
from decision.loading.adapter_folder import Description
from decision.loading.engines import local
from decision.loading.plan import ModelPlan
from decision.loading.trained import base_record
from decision.runs.folder import write_run
from decision.runs.run import Run, Source
from decision.support.progress import Progress
from decision.support.values import digest
from decision.train.judging import zero_shot_run
from decision.train.labelled import LabelledCases, Task, common_questions
from decision.train.settings import HOLDOUT_FOLDER, TrainingSettings


@dataclass(frozen=True)
class Job:
    source: Source
    rows: LabelledCases
    training: LabelledCases
    holdout: LabelledCases
    engine: local.Plan  # Of the untrained model.
    settings: TrainingSettings
    out: Path
    stage: Progress

    @property
    def untrained(self) -> ModelPlan:
        return ModelPlan(self.engine.options, self.engine, None, (self.engine.options,))

    def describe(self, provenance: Provenance) -> Description:
        """``provenance`` is of the weights that the heads or the adapter belong to."""
        base = base_record(self.engine.options, self.engine.checkpoint.commit, self.out)
        return Description(provenance, base, common_questions(self.rows.cases))

    def evaluate(self, decider: Decider, rows: LabelledCases) -> Run:
        """The holdout's run is written at once, since the baselines that follow take long."""
        source = self.source.model_copy(update={"hash": digest([self.source.hash, sorted(rows.state_hashes)])})
        cases = rows.cases if self.settings.keep_text else without_text_columns(rows.cases)
        with self.stage("Evaluating") as report:
            run = evaluate_cases(decider, cases, source, keep_text=self.settings.keep_text, report=report)
        if rows is self.holdout:
            write_run(run, self.out / HOLDOUT_FOLDER)
        return run

    def zero_shot(self, decider: Decider, rows: LabelledCases, tasks: list[Task]) -> Run:
        with self.stage("Evaluating the untrained model") as report:
            return zero_shot_run(decider, rows, tasks, self.source, report)
