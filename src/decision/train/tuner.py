"""Fine-tuning an encoder's weights, so that each row's embedding turns towards a learned vector for its option.

Every step follows from the seed and its number alone, so a resumed training ends as an unbroken one does.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from decision.backends.pytorch.hardware import choose_placement, respect_cpu_quota
from decision.backends.sentence.encoder import padded
from decision.backends.sentence.reference import EncoderModule
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.checkpoints.hashes import checkpoint_provenance
from decision.loading.options import ModelOptions
from decision.scorers.heads import Vectors
from decision.support.errors import InputError
from decision.support.progress import Report
from decision.support.values import digest
from decision.train.checkpoints import TrainingState, read_parts, resumed, save_checkpoint
from decision.train.results import Validation
from decision.train.settings import TrainingSettings

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
UNLABELLED = -100  # The label that cross_entropy skips.

_ROWS_A_STEP, _TOKENS_A_PASS = 32, 2048
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 5, 40, 1000  # One whole pass is made in any case.
_LEARNING_RATE, _AT_WIDTH = 2e-4, 384  # Wider models bear less.
_OPTION_RATE = 1e-3
_WARM_UP = 0.1  # A share of the steps. The rate then falls to 0.
_SCALE = 10.0  # From cosines to logits.
_TOKENS_DROPPED = 0.1
_LENGTH_NOISE = 0.12  # Rows of like lengths share a step, but not always the same ones.
_VALIDATIONS = 4
_SAVING_SHARE = 0.05  # Of the time, at most.


@dataclass(frozen=True, order=True)
class Lesson:
    windows: list[list[int]]  # One text's tokens. A step shows one of its windows.
    labels: tuple[int, ...]  # For each question, the right option or UNLABELLED.


class Tuner:
    def __init__(
        self, model: EncoderModel, options: ModelOptions, settings: TrainingSettings, starts: Sequence[Vectors]
    ) -> None:
        """``starts`` has, for each question, its options' first vectors as [options, width]."""
        respect_cpu_quota()
        self._model, self._settings = model, settings
        self._placement = choose_placement(options.device, "float32" if options.precision == "float32" else "auto")
        with torch.random.fork_rng(devices=[]):  # A layer that the checkpoint lacks and no embedding reads is random.
            torch.manual_seed(0)
            self.module = EncoderModule(model.checkpoint, model.spec, model.tokenizer.unpooled)
        self.module.to(self._placement.device)
        # Tables of tokens stay: a few rows see little of them, and they would take most of the optimiser's time.
        for part in (self.module.stages, *(each for each in self.module.modules() if isinstance(each, nn.Embedding))):
            part.requires_grad_(False)
        self._options = [nn.Parameter(torch.tensor(each, device=self._placement.device)) for each in starts]
        own = {name: each for name, each in self.module.model.named_parameters() if each.requires_grad}
        self._weights = own | {f"options.{index}": each for index, each in enumerate(self._options)}
        width = self.module.model.config.hidden_size
        self._rate = settings.learning_rate or _LEARNING_RATE * min(1, _AT_WIDTH / width) ** 1.5
        self._optimiser = torch.optim.AdamW([{"params": list(own.values())}, {"params": self._options}], fused=True)

    def train(
        self, lessons: Sequence[Lesson], checks: Sequence[Lesson], path: Path, report: Report
    ) -> tuple[Validation, ...]:
        """The checkpoint at ``path`` stays there, for the caller to remove."""
        course = _Course(sorted(lessons), self._settings.seed)
        usual = min(max(_PASSES * course.steps_a_pass, _FEWEST_STEPS), max(_MOST_STEPS, course.steps_a_pass))
        steps = self._settings.steps or usual
        rows = digest([[each.windows, each.labels] for each in course.lessons])
        recipe: dict[str, str | float] = {
            "--seed": str(course.seed),
            "--learning-rate": self._rate,
            "--steps": steps,
            "the rows": rows,
        }
        provenance = checkpoint_provenance(self._model.checkpoint, None, None)
        state = resumed(path, TrainingState(provenance=provenance, recipe=recipe))
        if state.step:
            self._restore(path)
            logger.info("Resuming at step %d of %d.", state.step, steps)
        stops = {-(-steps * part // _VALIDATIONS) for part in range(1, _VALIDATIONS + 1)}
        due = time.monotonic() + CHECKPOINT_SECONDS
        while state.step < steps:
            report(state.step, steps)
            with torch.random.fork_rng(devices=[]):  # The caller's random numbers go on as they would have.
                self._step(course, state.step, steps)
            state.step += 1
            if state.step in stops:
                state.validations.append(Validation(state.step, course.rows_before(state.step), *self._judge(checks)))
            if state.step == steps or time.monotonic() >= due:
                began = time.monotonic()
                self._save(path, state)
                due = time.monotonic() + max(CHECKPOINT_SECONDS, (time.monotonic() - began) / _SAVING_SHARE)
        return tuple(state.validations)

    def _step(self, course: "_Course", step: int, steps: int) -> None:
        lessons, random = course.at(step), np.random.default_rng([course.seed, step, 1])
        shown = [self._thinned(lesson, random) for lesson in lessons]
        size = max(1, _TOKENS_A_PASS // max(map(len, shown)))
        for start in range(0, len(shown), size):
            torch.manual_seed(int(random.integers(2**32)))  # For dropout.
            logits = self._logits(shown[start : start + size], learning=True)
            (self._loss(logits, lessons[start : start + size]) / _ROWS_A_STEP).backward()
        if not nn.utils.clip_grad_norm_(self._optimiser.param_groups[0]["params"], 1.0).isfinite():
            raise InputError(f"training diverged at step {step + 1}. Try a --learning-rate below {self._rate:g}.")
        scale = min((step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps), 1)
        for group, rate in zip(self._optimiser.param_groups, (self._rate, _OPTION_RATE), strict=True):
            group["lr"] = rate * scale
        self._optimiser.step()
        self._optimiser.zero_grad()

    def _thinned(self, lesson: Lesson, random: np.random.Generator) -> list[int]:
        """One of its windows, a longer one more often, without a few of the text's own tokens."""
        lengths = np.array([len(ids) for ids in lesson.windows])
        ids, tokenizer = lesson.windows[random.choice(len(lengths), p=lengths / lengths.sum())], self._model.tokenizer
        first, last = len(tokenizer.start) + tokenizer.prompt_tokens, len(ids) - len(tokenizer.end)
        kept = [each for each in ids[first:last] if random.random() >= _TOKENS_DROPPED]
        return [*ids[:first], *kept, *ids[last:]] if kept else ids

    def _logits(self, windows: Sequence[list[int]], *, learning: bool = False) -> list[Tensor]:
        """For each question, [windows, options]."""
        in_bf16 = self._placement.precision == "bf16"
        with torch.autocast(self._placement.device.type, torch.bfloat16, enabled=in_bf16):
            embeddings = self.module.train(learning)(padded(windows))
        directions = normalize(embeddings.float(), dim=-1)
        return [_SCALE * directions @ normalize(each, dim=-1).T for each in self._options]

    def _loss(self, logits: Sequence[Tensor], lessons: Sequence[Lesson]) -> Tensor:
        """Summed over the lessons' labels."""
        labels = torch.tensor([lesson.labels for lesson in lessons], device=self._placement.device).T
        return torch.stack([cross_entropy(*pair, reduction="sum") for pair in zip(logits, labels, strict=True)]).sum()

    @torch.no_grad()
    def _judge(self, checks: Sequence[Lesson]) -> tuple[float, float]:
        """The mean loss and the accuracy, on each text's first window."""
        checks = sorted(checks, key=lambda each: len(each.windows[0]))
        size = max(1, min(_ROWS_A_STEP, _TOKENS_A_PASS // len(checks[-1].windows[0])))
        loss = right = 0.0
        for lessons in (checks[start : start + size] for start in range(0, len(checks), size)):
            logits = self._logits([lesson.windows[0] for lesson in lessons])
            loss += float(self._loss(logits, lessons))
            answers = np.array([each.argmax(dim=1).tolist() for each in logits]).T
            right += int((answers == [lesson.labels for lesson in lessons]).sum())
        count = sum(label != UNLABELLED for lesson in checks for label in lesson.labels)
        return loss / count, right / count

    def _save(self, path: Path, state: TrainingState) -> None:
        parts = {"weights": {name: each.detach() for name, each in self._weights.items()}}
        for index, moments in self._optimiser.state_dict()["state"].items():
            parts[str(index)] = moments
        save_checkpoint(path, state, parts)

    @torch.no_grad()
    def _restore(self, path: Path) -> None:
        parts = read_parts(path)
        for name, stored in parts.pop("weights").items():
            self._weights[name].copy_(stored)
        moments = {int(index): each for index, each in parts.items()}
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})


class _Course:
    """An endless sequence of shuffled passes over the lessons."""

    def __init__(self, lessons: Sequence[Lesson], seed: int) -> None:
        self.lessons, self.seed = lessons, seed
        self.steps_a_pass = math.ceil(len(lessons) / _ROWS_A_STEP)
        self._passes: dict[int, list[list[int]]] = {}

    @cached_property
    def _lengths(self) -> Vectors:
        return np.array([len(lesson.windows[0]) for lesson in self.lessons], np.float32)

    def rows_before(self, step: int) -> int:
        return round(step * len(self.lessons) / self.steps_a_pass)

    def at(self, step: int) -> list[Lesson]:
        number, place = divmod(step, self.steps_a_pass)
        if number not in self._passes:
            random = np.random.default_rng([self.seed, number])
            order = np.argsort(self._lengths * np.exp(random.normal(0, _LENGTH_NOISE, len(self.lessons))))
            batches = np.array_split(order, self.steps_a_pass)
            self._passes = {number: [batches[index].tolist() for index in random.permutation(len(batches))]}
        return [self.lessons[index] for index in self._passes[number][place]]
