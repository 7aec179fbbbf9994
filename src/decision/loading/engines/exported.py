"""A folder that ``decision export`` wrote, in ONNX Runtime."""

import logging
from contextlib import suppress

from tokenizers import Tokenizer

from decision.backends.sentence.encoder import WholeTextEncoder
from decision.backends.sentence.graph.session import OnnxNetwork
from decision.backends.sentence.spec import EncoderSpec
from decision.backends.sentence.tokenizer import WindowTokenizer
from decision.core.calibration import Calibration
from decision.core.seams import TEXT_ONLY, Scorer, ScorerInfo
from decision.loading.calibrations import FILE_NAME, CalibrationFile
from decision.loading.engines.plan import ScorerPlan
from decision.loading.export_folder import GRAPH_FILE, TOKENIZER_FILE, ExportedQuestion, read_export, require_whole
from decision.loading.options import EXPORT_FILE, ModelOptions
from decision.scorers.embeddings import EmbeddingScorer
from decision.scorers.exported import ExportedScorer
from decision.support.errors import InputError
from decision.support.paths import user_path

logger = logging.getLogger(__name__)


class Plan(ScorerPlan):
    subject = "an exported folder, which runs on a CPU as it was exported"
    takes = ("device", "deterministic")
    image_obstacle = TEXT_ONLY

    def __init__(self, options: ModelOptions, *, retry: bool = True) -> None:
        super().__init__(options, retry=retry)
        if options.device != "cpu":
            options.refuse(("device",), self.subject)
        self._folder = user_path(options.name)
        self._export = read_export(self._folder)
        self.calibrations = [self._folder / FILE_NAME]
        if self._export.calibrated and options.calibration is None and not self.calibrations[0].is_file():
            raise InputError(f"{self.calibrations[0]}: missing. Copy the whole folder again, or export again.")

    def open(self) -> Scorer:
        export, text, asked = self._export, self._export.text, self._export.asked
        require_whole(self._folder, export)
        self._warn_of_a_later_calibration()
        spec = EncoderSpec(text.window, prompt=text.prompt, lower_case=text.lower_case)
        tokenizer = WindowTokenizer(Tokenizer.from_file(str(self._folder / TOKENIZER_FILE)), spec)
        outputs = [f"{name}.{part}" for name in asked for part in ("logits", "unfamiliar")]
        network = OnnxNetwork(self._folder / GRAPH_FILE, outputs)
        with_heads = [question for name, question in asked.items() if export.questions[name].has_head]
        info = ScorerInfo(
            self.options.name,
            network.runtime,
            questions_with_heads=frozenset(each.fingerprint for each in with_heads),
            trained_questions={each.unordered_fingerprint: each for each in with_heads},
            stored_questions=asked,
            trained_on=frozenset(export.trained_on),
            state_recipe=export.state_recipe,
            uncalibrated=EmbeddingScorer.caveat if export.provenance.prompt == EmbeddingScorer.reading else None,
            heads_only_rank=export.heads_only_rank,
            overlaps=network.overlaps,
        )
        encoder = WholeTextEncoder(tokenizer, network, alone=self.options.deterministic)
        return ExportedScorer(info, encoder, export.provenance.model_copy(update={"model": info.name}))

    def _warn_of_a_later_calibration(self) -> None:
        """A program that runs the graph by itself would go on with the earlier one."""
        with suppress(InputError):  # A missing file is no fault, and a bad one is reported when it is used.
            stored = CalibrationFile.read(self.calibrations[0]).stored
            if isinstance(stored, Calibration) and any(
                ExportedQuestion.of(question, stored, has_head=each.has_head) != each
                for each, question in zip(self._export.questions.values(), self._export.asked.values(), strict=True)
            ):
                note = "%s is newer than the export. The graph and %s keep the earlier temperatures and thresholds."
                logger.warning(note, self.calibrations[0], EXPORT_FILE)
