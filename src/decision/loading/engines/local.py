"""A checkpoint that this process runs: in PyTorch, or in MLX."""

from dataclasses import replace
from functools import cached_property

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import LocalBackend
from decision.backends.mlx import support
from decision.backends.pytorch.quantized.recipes import RECIPES, saved_recipe
from decision.core.seams import Scorer
from decision.loading.adapter_folder import open_adapter
from decision.loading.adapters import adapted_scorer, merged_checkpoint
from decision.loading.calibrations import calibrations_in
from decision.loading.checkpoints.files import with_weights
from decision.loading.checkpoints.folder import family_of, find_checkpoint
from decision.loading.checkpoints.kev import KEV_HEAD
from decision.loading.checkpoints.letters import LetterModel
from decision.loading.checkpoints.model import LocalModel, PreparedModel, TorchPlan
from decision.loading.engines.plan import ScorerPlan
from decision.loading.options import LOCAL_OPTIONS, ModelOptions
from decision.loading.trained import as_base_and_adapter, trained_folder
from decision.support.errors import InputError
from decision.support.extras import missing_extra


class Plan(ScorerPlan):
    subject = "a local model"
    takes = LOCAL_OPTIONS

    def __init__(self, options: ModelOptions, *, retry: bool = True, opened: Checkpoint | None = None) -> None:
        """``opened`` is the model's checkpoint, where the caller has opened it already."""
        self._trained_name = options.model if options.model == trained_folder(options) else None
        options = as_base_and_adapter(options)
        super().__init__(options, retry=retry)
        self.adapter = None if options.adapter is None else open_adapter(options.adapter)
        if self.adapter and (self.adapter.folder / KEV_HEAD).is_file():
            fault = f"{self.adapter.folder} is a kev checkpoint, which is read at its {KEV_HEAD} and not at letters"
            raise InputError(f"{fault}. Give it as --model.", ("adapter",))
        found = opened or find_checkpoint(options.name, options)
        self.family = family_of(found)
        if self.adapter and self.adapter.is_peft and not self.family.reads_letters:
            raise InputError(f"{found.name} is {self.family.title}, which takes heads but no LoRA.", ("adapter",))
        self.family.refuse_other_options(options)
        self.prepared = self.family.prepare(opened or self.family.open(found), options)  # Fetches no weights.
        self.image_obstacle = self.prepared.image_obstacle or (MLX_OBSTACLE if options.backend == "mlx" else None)
        self.hears_audio = self.prepared.hears_audio and not self.image_obstacle
        self.calibrations = calibrations_in(self.adapter.folder if self.adapter else found.folder)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """With its weight files, which this may download, and without any adapter."""
        checkpoint = self.prepared.checkpoint
        return checkpoint if checkpoint.weight_files else with_weights(checkpoint)

    @cached_property
    def in_mlx(self) -> bool:
        return self.family.reads_letters and runs_in_mlx(self.checkpoint, self.options)

    @cached_property
    def model(self) -> PreparedModel:
        """With its weight files, into which any LoRA adapter is merged."""
        merged = self.checkpoint
        if not self.in_mlx and self.adapter:
            merged = merged_checkpoint(merged, self.adapter, self.options)
        if merged is self.checkpoint:
            return replace(self.prepared, checkpoint=merged)
        return self.family.prepare(merged, self.options)

    def open(self) -> Scorer:
        if self.in_mlx and isinstance(self.model, LetterModel):
            return mlx_scorer(self.model, self.options)
        return self._adapted(self.model.open(self.options))

    @property
    def torch_model(self) -> LocalModel:
        """``model``, for callers that know it to be no small encoder."""
        assert isinstance(self.model, LocalModel)
        return self.model

    def open_in_torch(self, plan: TorchPlan) -> Scorer:
        return self._adapted(self.torch_model.torch_scorer(plan))

    def _adapted(self, scorer: Scorer) -> Scorer:
        return adapted_scorer(scorer, self.adapter, self.checkpoint, self._trained_name) if self.adapter else scorer


def plan_in_torch(options: ModelOptions, work: str) -> Plan:
    """For ``work`` on the weights, such as "training". Its options name the engine, since ``auto`` might take MLX."""
    if options.served or options.backend == "mlx":
        raise InputError(
            f"{work} needs the model's weights in PyTorch, not behind a server, in a GGUF file or in MLX. "
            "Give the original folder or hub id as --model, with --backend auto."
        )
    if options.exported:
        raise InputError(f"{options.name} is an export, and {work} needs the model that it came from. Name that.")
    plan = Plan(options)
    if isinstance(plan.prepared, LetterModel):
        fast = plan.prepared.torch_plan(plan.options).fast
        plan.options = replace(plan.options, backend="fast" if fast else "reference")
    return plan


MLX_OBSTACLE = "runs in MLX, which reads text only (--backend fast reads images)"


def runs_in_mlx(checkpoint: Checkpoint, options: ModelOptions) -> bool:
    """Where MLX is asked for, or alone can read the files, whatever stands in its way is raised."""
    converted = support.converted(checkpoint)
    if options.backend != "mlx" and not converted:
        preferred = options.backend == "auto" and support.on_apple_silicon() and support.installed()
        return preferred and _obstacle(checkpoint, options) is None
    if not support.installed():
        raise missing_extra("mlx", f"{checkpoint.name} was converted for MLX, and" if converted else "--backend mlx")
    if obstacle := _obstacle(checkpoint, options):
        subject = f"{checkpoint.name} was converted for MLX, which" if converted else "MLX"
        raise InputError(f"{subject} {obstacle}")
    return True


def mlx_scorer(model: LetterModel, options: ModelOptions) -> Scorer:
    from decision.backends.mlx.engine import MlxEngine

    engine = MlxEngine(model.checkpoint, model.label_ids, options.device, options.precision)
    backend = LocalBackend(model.tokenizer, engine, model.label_ids, model.image_obstacle or MLX_OBSTACLE)
    return model.scorer_on(backend, support.quantization(model.checkpoint))


def _obstacle(checkpoint: Checkpoint, options: ModelOptions) -> str | None:
    if options.backend not in ("auto", "mlx"):
        return f"is not --backend {options.backend}. Leave that out, or give the original checkpoint."
    if options.device not in ("auto", "cpu", "mps"):
        return "runs on --device auto, cpu or mps."
    if options.adapter is not None:
        return "takes no --adapter. Use the original checkpoint with --backend auto."
    if checkpoint.bidirectional:
        return 'would read an "Instant" checkpoint causally. Use the original checkpoint with --backend auto.'
    if support.misreads_positions(checkpoint):
        return "would read every prompt with this model's rotary scaling for long ones. Use --backend auto."
    if options.deterministic:
        return "has no --deterministic mode. Use the original checkpoint with --backend auto."
    if options.precision in RECIPES or saved_recipe(checkpoint) is not None:
        return "does not run FP8 or int8. Use --backend auto, or quantise for MLX with: mlx_lm.convert -q"
    if checkpoint.config.get("is_encoder_decoder") or not support.implements(checkpoint):
        return f"has no {support.model_type(checkpoint)} model that reads these files. Use --backend auto."
    return None
