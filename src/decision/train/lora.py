"""Training a LoRA adapter: the steps, validation, and the checkpoint that lets it resume."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import Field
from torch import Tensor

from decision.backends.pytorch.adapters import float_placement, require_peft
from decision.core.images import Image
from decision.core.provenance import Provenance
from decision.core.seams import no_images
from decision.loading.adapter_folder import Description, write_lora
from decision.loading.checkpoints.hashes import checkpoint_provenance
from decision.loading.checkpoints.letters import LetterModel
from decision.loading.options import ModelOptions
from decision.support.errors import InputError, located
from decision.support.progress import Report
from decision.support.values import digest
from decision.train.checkpoints import TrainingState, read_parts, resumed, save_checkpoint
from decision.train.labelled import LabelledCases
from decision.train.lessons import SHORT_LIST, Example, as_asked, example_at, examples_of, shuffled
from decision.train.lora_model import LoraModel
from decision.train.results import Validation
from decision.train.settings import CHECKPOINT_FILE, TrainingSettings

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0

_EXAMPLES_A_STEP = 2
_EPOCHS = 2
_LEARNING_RATE = 2e-4
_WARM_UP, _COOL_DOWN = 5, 0.25  # Steps, and a share of all steps.
_VALIDATIONS = 4
_MASTERY, _MASTERY_STEPS = 0.75, 10  # The recent accuracy on short lists at which all options are shown.


class _State(TrainingState):
    short_lists: bool = True
    recent: list[float] = Field(default=[])  # The last steps' accuracies.


@dataclass
class _Trainer:
    model: LetterModel
    lora: LoraModel
    state: _State
    best: dict[str, Tensor]  # The weights at the lowest validation loss.

    def step(self, examples: Sequence[Example], seed: int, steps: int, learning_rate: float) -> None:
        state, most = self.state, self.model.readout.max_labels
        mastered = len(state.recent) == _MASTERY_STEPS and fmean(state.recent) >= _MASTERY
        state.short_lists &= not mastered and state.step < steps / 2
        random = np.random.default_rng([seed, state.step, 1])
        lessons = [
            shuffled(
                self.model, example_at(examples, at, seed), min(most, SHORT_LIST) if state.short_lists else most, random
            )
            for at in range(state.step * _EXAMPLES_A_STEP, (state.step + 1) * _EXAMPLES_A_STEP)
        ]
        scale = min(1, (state.step + 1) / _WARM_UP, (steps - state.step) / (_COOL_DOWN * steps))
        loss, accuracy = self.lora.learn(lessons, learning_rate * scale)
        logger.debug("Step %d: loss %.3f, accuracy %.2f, %d options.", state.step, loss, accuracy, lessons[0].letters)
        state.recent = [*state.recent, accuracy][-_MASTERY_STEPS:]
        state.step += 1

    def validate(self, examples: Sequence[Example], steps: int) -> None:
        loss, accuracy = self.lora.validate([as_asked(self.model, example) for example in examples])
        state = self.state
        if all(loss < earlier.loss for earlier in state.validations):
            self.best = self.lora.weights()
        state.validations.append(Validation(state.step, state.step * _EXAMPLES_A_STEP, loss, accuracy))
        logger.info("Step %d of %d: validation loss %.3f, accuracy %.1f%%.", state.step, steps, loss, 100 * accuracy)

    def save(self, path: Path) -> None:
        save_checkpoint(
            path, self.state, {"weights": self.lora.weights(), "moments": self.lora.moments(), "best": self.best}
        )

    def restore(self, path: Path) -> None:
        parts = read_parts(path)
        self.lora.set_weights(parts["weights"])
        self.lora.set_moments(parts["moments"])
        self.best = parts["best"]


def train_lora(
    training: LabelledCases,
    validation: LabelledCases,
    model: LetterModel,
    options: ModelOptions,
    settings: TrainingSettings,
    out: Path,
    describe: Callable[[Provenance], Description],
    report: Report,
) -> tuple[Validation, ...]:
    """Write the adapter that validated best into ``out``. Its checkpoint stays there, for the caller to remove."""
    require_peft("--method lora")
    placement = float_placement(model.checkpoint, options.device, options.precision)
    examples, checks = examples_of(training.cases), examples_of(validation.cases)
    if not examples or not checks:
        raise InputError("too few labelled questions have more than one option, so there is nothing to learn.")
    pictured = [example for example in (*examples, *checks) if example.request.images]
    if pictured and model.image_obstacle:
        raise no_images(model.checkpoint.name, model.image_obstacle).at(pictured[0].place)
    for example in (*examples, *checks):
        as_asked(model, example)  # A row that is too long is refused now, not an hour from now.
    for image, place in {image: each.place for each in pictured for image in each.request.images}.items():
        with located(place):
            if isinstance(image, Image):
                image.pixels()  # And so is a damaged image.
    examples.sort(key=lambda each: digest([each.request.evidence, each.question.fingerprint, each.label]))
    steps = settings.steps or -(-_EPOCHS * len(examples) // _EXAMPLES_A_STEP)
    learning_rate = settings.learning_rate or _LEARNING_RATE

    prompt = {"prompt": model.readout.format.name, "prompt_version": model.readout.format.version}
    provenance = checkpoint_provenance(model.checkpoint, model.tokenizer.template.source, None).model_copy(
        update=prompt
    )
    rows = digest([[each.request.evidence, each.question.fingerprint, each.label] for each in examples])
    recipe: dict[str, str | float] = {"--seed": str(settings.seed), "--learning-rate": learning_rate, "the rows": rows}
    path = out / CHECKPOINT_FILE
    state = resumed(path, _State(provenance=provenance, recipe=recipe))
    trainer = _Trainer(model, LoraModel(model, placement, settings.seed, images=bool(pictured)), state, {})
    if state.step:
        trainer.restore(path)
        logger.info("Resuming at step %d of %d.", state.step, steps)

    stops = {-(-steps * part // _VALIDATIONS) for part in range(1, _VALIDATIONS + 1)}
    saved = time.monotonic()
    while state.step < steps:
        report(state.step, steps)
        trainer.step(examples, settings.seed, steps, learning_rate)
        if state.step in stops:
            trainer.validate(checks, steps)
        if state.step in stops or time.monotonic() - saved >= CHECKPOINT_SECONDS:
            trainer.save(path)
            saved = time.monotonic()
    if not state.validations or state.validations[-1].step != state.step:  # Resumed with fewer --steps.
        trainer.validate(checks, steps)
    trainer.lora.set_weights(trainer.best)
    # Validation rows chose the weights, so they certify nothing either.
    write_lora(out, *trainer.lora.peft_files(), describe(provenance), training.as_training_rows(validation))
    return tuple(state.validations)
